import time

import pytest

from tests.sim.rig import INSUFFICIENT_SIZE, NOT_FOUND, SUCCESS, eventually


def test_the_ring_holds_72_samples_a_sixth_of_a_second_apart_on_the_unix_clock(rig):
    rig.simctl("init", "-", stdin='{"gpus": [{}]}')
    nvml = rig.nvml()
    before = time.time()
    code, count, samples = nvml.samples(0)
    stamps = [stamp for stamp, _ in samples]
    assert (code, count) == (SUCCESS, 72)
    assert {later - earlier for earlier, later in zip(stamps, stamps[1:])} == {166_667}
    assert before - 0.167 <= stamps[-1] / 1e6 <= time.time()
    assert nvml.samples(0, stamps[-3])[2][:2] == samples[-2:]
    assert nvml.samples(0, 2**63)[0] == NOT_FOUND
    assert nvml.samples(0, 0, 0)[:2] == [SUCCESS, 72]


@pytest.mark.parametrize(("percent", "code"), [(0, NOT_FOUND), (50, SUCCESS)])
def test_sizing_asks_for_100_whatever_the_load_and_idle_is_not_found(rig, percent, code):
    rig.init(processes=[{"pid": 7, "busy_percent": percent, "memory_mib": 64}])
    nvml = rig.nvml()
    eventually(lambda: nvml.read("nvmlDeviceGetUtilizationRates", 0) == [SUCCESS, percent])
    assert nvml.utilization(0, 0, 0)[:2] == [INSUFFICIENT_SIZE, 100]
    assert nvml.utilization(0)[0] == code


def test_processes_add_up_to_the_card_and_each_has_its_own_timestamp(rig):
    rig.init(processes=[{"pid": pid, "busy_percent": 25} for pid in (1, 2, 3)])
    nvml = rig.nvml()
    eventually(lambda: {percent for _, percent in nvml.samples(0)[2]} == {75})
    entries = nvml.utilization(0)[2]
    assert sorted(pid for pid, _, _ in entries) == [1, 2, 3]
    assert len({stamp for _, stamp, _ in entries}) == 3
    assert sum(percent for _, _, percent in entries) == pytest.approx(75, abs=1)
    assert nvml.utilization(0, 0, 2)[:2] == [INSUFFICIENT_SIZE, 100]


def test_an_ended_process_stays_in_the_ring_but_not_in_the_list(rig):
    rig.init({"sample_period_us": 100_000}, processes=[{"pid": 7, "busy_percent": 100}])
    nvml = rig.nvml()
    eventually(lambda: nvml.utilization(0)[2])
    rig.simctl("remove", 7)
    assert nvml.processes(0) == [SUCCESS, 0, []]
    assert [pid for pid, _, _ in nvml.utilization(0)[2]] == [7]


def test_the_mps_server_owns_its_clients_samples(rig):
    client = {"pid": 7, "busy_percent": 60, "memory_mib": 2, "kinds": ["mps"]}
    rig.init(processes=[client, {"pid": 3, "kinds": ["mps_server"]}])
    nvml = rig.nvml()
    assert [pid for pid, _, _ in eventually(lambda: nvml.utilization(0)[2])] == [3]
    assert nvml.processes(0, "MPSCompute")[2] == [[7, 2 << 20]]
    assert nvml.processes(0)[2] == [[3, 0]]
    assert rig.card()["processes"][0]["sampled_seconds"] == 0


def test_mps_clients_get_a_server_if_the_scenario_has_none(rig):
    rig.init(processes=[{"pid": 7, "busy_percent": 60, "kinds": ["mps"]}])
    nvml = rig.nvml()
    [[server, _]] = nvml.processes(0)[2]
    assert [pid for pid, _, _ in eventually(lambda: nvml.utilization(0)[2])] == [server] != [7]
