"""GPU work as PyTorch does it: matrix products, timed by CUDA events."""

from __future__ import annotations

from typing import Any

# A product must take much longer than its launch, or the events would count the gaps between kernels.
SHORTEST_PRODUCT = 0.00025
SIDES = (1024, 2048, 4096)


class TorchLoad:
    def __init__(self, torch: Any) -> None:
        if not torch.cuda.is_available():
            raise RuntimeError(f"PyTorch {torch.__version__} sees no GPU")
        self.name = f"PyTorch {torch.__version__}"
        self._torch = torch
        self._held: list[Any] = []
        self._start = torch.cuda.Event(enable_timing=True)
        self._end = torch.cuda.Event(enable_timing=True)
        for side in SIDES:
            self._input = torch.randn(side, side, dtype=torch.float32, device="cuda")
            self._output = torch.empty(side, side, dtype=torch.float32, device="cuda")
            # The best of several: the first loads cuBLAS, and the clocks take a moment to rise.
            self._product_seconds = min(self._multiply(10) for _ in range(5)) / 10
            if self._product_seconds >= SHORTEST_PRODUCT:
                break
        torch.cuda.empty_cache()  # so that hold() can't be served from the cache

    def hold(self, size: int) -> None:
        self._held.append(self._torch.empty(size, dtype=self._torch.uint8, device="cuda"))

    def work(self, seconds: float) -> float:
        count = max(1, int(seconds / self._product_seconds))
        elapsed = self._multiply(count)
        self._product_seconds += (elapsed / count - self._product_seconds) / 4
        return elapsed

    def _multiply(self, count: int) -> float:
        self._start.record()
        for _ in range(count):
            self._torch.mm(self._input, self._input, out=self._output)
        self._end.record()
        self._end.synchronize()
        return float(self._start.elapsed_time(self._end)) / 1000
