"""The three PID behaviours, in real PID namespaces."""

import pytest

from tests.sim.rig import eventually


def listed(client):
    return {pid for pid, _ in client.processes(0)[2]}


def sampled(client, count):
    """Waits for samples of `count` processes."""
    return eventually(lambda: len(pids := {e[0] for e in client.utilization(0)[2]}) == count and pids)


@pytest.mark.parametrize(
    ("driver", "translates_lists", "translates_samples"),
    [
        ("535.261.03", False, False),
        ("545.23.06", True, False),
        ("565.77", True, False),
        ("570.86.15", True, True),
    ],
)
def test_what_a_container_sees_depends_on_the_driver(rig, driver, translates_lists, translates_samples):
    rig.init(driver_version=driver)
    inside, neighbour = rig.cuda(container=True), rig.cuda(container=True)
    (own, own_on_host), (_, neighbour_on_host) = inside.pids(), neighbour.pids()
    assert own == 1
    inside.launch(1e6)
    neighbour.launch(1e6)

    host = rig.nvml()
    assert listed(host) == sampled(host, 2) == {own_on_host, neighbour_on_host}

    inside.init()
    assert listed(inside) == ({own} if translates_lists else {own_on_host, neighbour_on_host})
    assert sampled(inside, 2) == {own if translates_samples else own_on_host, neighbour_on_host}


def test_a_container_without_host_pids_sees_samples_but_an_empty_list(rig):
    rig.init()
    load = rig.load("--busy", 100)
    outsider = rig.nvml(container=True)
    assert sampled(outsider, 1) == {load.pid}
    assert listed(outsider) == set()


def test_a_host_pid_is_a_stand_in_until_the_host_has_looked(rig):
    rig.init(driver_version="535.261.03")
    inside = rig.cuda(container=True)
    inside.launch(1e6)
    inside.init()
    [stand_in] = sampled(inside, 1)
    assert stand_in > 2**22
    assert rig.card()["processes"][0]["pid"] == inside.pids()[1]
    assert listed(inside) == {e[0] for e in inside.utilization(0)[2]} == {inside.pids()[1]}
