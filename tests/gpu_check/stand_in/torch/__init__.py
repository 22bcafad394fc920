"""The few PyTorch calls that the check makes, with PyTorch's signatures, over the simulated libcuda."""

import ctypes
import functools
import math
from ctypes import byref, c_float, c_int, c_size_t, c_ulonglong, c_void_p
from types import SimpleNamespace

__version__ = "stand-in"

uint8 = SimpleNamespace(itemsize=1)
float32 = SimpleNamespace(itemsize=4)

_FLOPS = 1e13
_driver = ctypes.CDLL("libcuda.so.1")


def _call(name, *args):
    code = getattr(_driver, name)(*args)
    if code:
        raise RuntimeError(f"CUDA error: {name} returned {code}")


@functools.cache
def _kernel():
    """As in PyTorch, the context is made at first use."""
    device, context, module, kernel = c_int(), c_void_p(), c_void_p(), c_void_p()
    _call("cuInit", 0)
    _call("cuDeviceGet", byref(device), 0)
    _call("cuDevicePrimaryCtxRetain", byref(context), device)
    _call("cuCtxSetCurrent", context)
    _call("cuModuleLoadData", byref(module), b".version 6.0 .entry spin(.param .u64 nanoseconds) { ret; }")
    _call("cuModuleGetFunction", byref(kernel), module, b"spin")
    return kernel


class Tensor:
    def __init__(self, shape, dtype, device):
        assert device == "cuda"
        _kernel()
        self.shape, self.dtype, self._address = shape, dtype, c_ulonglong()
        _call("cuMemAlloc_v2", byref(self._address), c_size_t(math.prod(shape) * dtype.itemsize))

    def __del__(self):
        _driver.cuMemFree_v2(self._address)


def empty(*size, dtype=float32, device=None):
    return Tensor(size, dtype, device)


randn = empty


def mm(input, mat2, *, out):
    (rows, inner), (same, columns) = input.shape, mat2.shape
    assert inner == same and out.shape == (rows, columns) and out is not input and out is not mat2
    nanoseconds = c_ulonglong(int(2 * rows * inner * columns / _FLOPS * 1e9))
    parameters = (c_void_p * 1)(ctypes.addressof(nanoseconds))
    _call("cuLaunchKernel", _kernel(), 1, 1, 1, 1, 1, 1, 0, None, parameters, None)
    return out


class _Event:
    def __init__(self, enable_timing=False):
        self._timed, self._handle = enable_timing, c_void_p()

    def record(self):
        _kernel()
        if not self._handle:
            _call("cuEventCreate", byref(self._handle), 0)
        _call("cuEventRecord", self._handle, None)

    def synchronize(self):
        _call("cuEventSynchronize", self._handle)

    def elapsed_time(self, end_event):
        assert self._timed and end_event._timed
        milliseconds = c_float()
        _call("cuEventElapsedTime", byref(milliseconds), self._handle, end_event._handle)
        return milliseconds.value


cuda = SimpleNamespace(Event=_Event, is_available=lambda: _driver.cuInit(0) == 0, empty_cache=lambda: None)
