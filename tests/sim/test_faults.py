import time

import pytest

from tests.sim import rig as r
from tests.sim.rig import SUCCESS, eventually

ENERGY = "nvmlDeviceGetTotalEnergyConsumption"


def handles(nvml, count):
    return [{"handle": nvml.find(gpu)[1]} for gpu in range(count)]


@pytest.mark.parametrize(("fault", "code"), [("lost", r.GPU_IS_LOST), ("unknown", r.UNKNOWN)])
def test_a_failed_card_fails_alone_until_cleared(rig, fault, code):
    rig.init({}, {"uuid": "GPU-b"})
    nvml = rig.nvml()
    good, bad = handles(nvml, 2)
    rig.simctl("fault", fault, "GPU-b")
    assert nvml.memory(bad)["code"] == nvml.samples(bad)[0] == nvml.find(1)[0] == code
    assert nvml.memory(good)["code"] == nvml.init() == SUCCESS
    rig.simctl("clear")
    assert nvml.memory(bad)["code"] == SUCCESS


def test_a_hung_card_blocks_only_its_caller_until_cleared(rig):
    rig.init({}, {}, call_cost=1)
    stuck, other = rig.nvml(), rig.nvml()
    [card] = handles(stuck, 1)
    rig.simctl("fault", "hang", 0)
    stuck.send("memory", card)
    assert not stuck.answers_within(0.2)
    assert other.memory(1)["code"] == SUCCESS
    assert not stuck.answers_within(0)
    rig.simctl("clear")
    assert stuck.receive()["code"] == SUCCESS


def test_garbage_fills_the_reply_around_the_real_entry(rig):
    rig.init(processes=[{"pid": 7, "busy_percent": 30}])
    nvml = rig.nvml()
    eventually(lambda: nvml.utilization(0)[2])
    rig.simctl("fault", "garbage", 0)
    code, count, entries = nvml.utilization(0)
    assert (code, count) == (SUCCESS, 100)
    assert [pid for pid, _, percent in entries if percent <= 100] == [7]
    assert any(pid == 7 and percent > 100 for pid, _, percent in entries)
    assert nvml.utilization(0, 0, 10)[1] == 10
    rig.simctl("clear")
    assert nvml.utilization(0)[1] == 1


@pytest.mark.parametrize(
    ("fault", "call", "init", "after_clear"),
    [
        (["unknown", "all"], r.UNKNOWN, r.UNKNOWN, SUCCESS),
        (["unloaded"], r.UNINITIALIZED, r.DRIVER_NOT_LOADED, r.UNINITIALIZED),
        (["mismatch"], SUCCESS, r.VERSION_MISMATCH, SUCCESS),
        (["error", "all", "nvmlInit_v2", 4], SUCCESS, r.NO_PERMISSION, SUCCESS),
    ],
)
def test_faults_of_the_whole_driver(rig, fault, call, init, after_clear):
    rig.init()
    nvml = rig.nvml()
    [card] = handles(nvml, 1)
    rig.simctl("fault", *fault)
    assert (nvml.memory(card)["code"], nvml.init()) == (call, init)
    rig.simctl("clear")
    assert (nvml.memory(card)["code"], nvml.init(), nvml.memory(0)["code"]) == (after_clear, SUCCESS, SUCCESS)


def test_one_function_fails_on_one_card_and_clear_leaves_it_unsupported(rig):
    rig.init({"unsupported": [ENERGY]}, {})
    nvml = rig.nvml()
    assert [nvml.read(ENERGY, gpu)[0] for gpu in (0, 1)] == [r.NOT_SUPPORTED, SUCCESS]
    for code in (10, 16):
        rig.simctl("fault", "error", 1, ENERGY, code)
        assert [nvml.read(ENERGY, gpu)[0] for gpu in (0, 1)] == [r.NOT_SUPPORTED, code]
    assert nvml.memory(1)["code"] == SUCCESS
    rig.simctl("clear")
    assert [nvml.read(ENERGY, gpu)[0] for gpu in (0, 1)] == [r.NOT_SUPPORTED, SUCCESS]


def test_a_reload_ends_sessions_and_handles_and_restarts_energy_and_the_ring(rig):
    rig.init({"sample_period_us": 10_000_000})
    nvml = rig.nvml()
    [card] = handles(nvml, 1)
    assert nvml.read(ENERGY, card, "Q")[1] > 720 * 69_000
    reloaded = time.time()
    rig.simctl("reload")
    assert nvml.memory(card)["code"] == r.UNINITIALIZED
    assert nvml.init() == SUCCESS
    assert nvml.memory(card)["code"] == r.INVALID_ARGUMENT
    assert 0 < nvml.read(ENERGY, 0, "Q")[1] <= (time.time() - reloaded) * 70_000
    assert nvml.samples(0)[0] == r.NOT_FOUND


def test_a_client_finds_a_driver_that_appears_or_is_replaced(rig):
    nvml = rig.client()
    assert nvml.init() == r.DRIVER_NOT_LOADED
    for uuid in ("GPU-first", "GPU-second"):
        rig.init({"uuid": uuid})
        assert nvml.find(0)[0] == r.UNINITIALIZED
        assert nvml.init() == SUCCESS
        assert nvml.text("nvmlDeviceGetUUID", 0) == [SUCCESS, uuid]


def test_a_missing_symbol_fails_in_dlsym_and_leaves_its_namesakes(rig):
    rig.init(missing_symbols=["nvmlDeviceGetMemoryInfo", "nvmlDeviceGetSamples"])
    nvml = rig.nvml()
    for name in ("nvmlDeviceGetMemoryInfo", "nvmlDeviceGetSamples"):
        assert f"undefined symbol: {name}" in nvml.symbol_error(name)
    assert nvml.memory(0)["code"] == SUCCESS


def test_a_damaged_state_file_is_refused(rig):
    rig.init()
    with (rig.folder / "state").open("r+b") as state:
        state.truncate(4096)
    assert rig.client().init() == r.VERSION_MISMATCH
    assert "damaged or from another build" in rig.try_simctl("status").stderr
    rig.init()
    assert rig.client().init() == SUCCESS
