"""The check's ctypes declarations and PTX, against NVIDIA's headers and assembler where those are present."""

import ctypes
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from gpu_check import recording
from gpu_check.measure import nvml_calls, smi

MEASURE = Path(nvml_calls.__file__).parent
HEADERS = Path(os.environ.get("SUBMETER_TOOLS", f"{tempfile.gettempdir()}/submeter-tools")) / "nvidia/include"
STRUCTS = {
    "nvmlMemory_t": nvml_calls.Memory,
    "nvmlMemory_v2_t": nvml_calls.MemoryV2,
    "nvmlUtilization_t": nvml_calls.Utilization,
    "nvmlProcessInfo_v2_t": nvml_calls.ProcessInfo,
    "nvmlProcessUtilizationSample_t": nvml_calls.ProcessSample,
    "nvmlSample_t": nvml_calls.Sample,
}
CONSTANTS = {
    "NVML_SUCCESS": recording.SUCCESS,
    "NVML_ERROR_NOT_SUPPORTED": recording.NOT_SUPPORTED,
    "NVML_ERROR_NO_PERMISSION": recording.NO_PERMISSION,
    "NVML_ERROR_NOT_FOUND": recording.NOT_FOUND,
    "NVML_ERROR_INSUFFICIENT_SIZE": recording.INSUFFICIENT_SIZE,
    "NVML_ERROR_FUNCTION_NOT_FOUND": recording.FUNCTION_NOT_FOUND,
    "NVML_GPU_UTILIZATION_SAMPLES": nvml_calls.GPU_UTILIZATION_SAMPLES,
    "NVML_DEVICE_UUID_V2_BUFFER_SIZE": nvml_calls.TEXT_BYTES,
    "nvmlMemory_v2": nvml_calls.MEMORY_V2_VERSION,
}


def driver_functions():
    sources = [*MEASURE.glob("*.py"), Path(recording.__file__)]
    return {name for path in sources for name in re.findall(r'"((?:nvml|cu)[A-Z]\w+)"', path.read_text())}


@pytest.mark.skipif(not (HEADERS / "nvml.h").exists(), reason="run scripts/fetch-nvidia.sh")
def test_layouts_constants_and_names_are_nvidias():
    facts = [f"{name} == {value}" for name, value in CONSTANTS.items()]
    facts += [f"sizeof(&{name})" for name in driver_functions()]
    for name, struct in STRUCTS.items():
        facts.append(f"sizeof({name}) == {ctypes.sizeof(struct)}")
        for field, kind in struct._fields_:
            member = "sampleValue.uiVal" if field == "sampleValue" else field
            facts.append(f"offsetof({name}, {member}) == {getattr(struct, field).offset}")
            facts.append(f"sizeof((({name}*)0)->{member}) == {ctypes.sizeof(kind)}")
    source = (
        "#define NVML_NO_UNVERSIONED_FUNC_DEFS\n#include <stddef.h>\n#include <nvml.h>\n#include <cuda.h>\n"
    )
    source += "".join(f"static_assert({fact});\n" for fact in facts)
    command = ["c++", "-std=c++17", "-fsyntax-only", "-w", "-I", HEADERS, "-x", "c++", "-"]
    compiled = subprocess.run(command, input=source, capture_output=True, text=True)
    assert compiled.returncode == 0, compiled.stderr


@pytest.mark.skipif(not shutil.which("ptxas"), reason="no CUDA toolkit")
def test_the_kernel_assembles(tmp_path):
    subprocess.run(["ptxas", "-arch=sm_80", MEASURE / "spin.ptx", "-o", tmp_path / "spin.cubin"], check=True)
    assert b"spin" in (tmp_path / "spin.cubin").read_bytes()


def test_nothing_that_it_calls_can_change_a_setting():
    nvml = {name for name in driver_functions() if name.startswith("nvml")} - {"nvmlInit_v2"}
    assert len(nvml) > 20
    assert all(re.match("nvml(Device|System)Get", name) for name in nvml)
    assert all(words[0] == "pmon" or words[0].startswith("--query-") for words in smi.QUERIES.values())
