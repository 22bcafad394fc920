"""The kubelet, the log names and the host's PIDs: each can fail and come back."""

import os
import subprocess
import time

import pytest
from exporter.scene import BUSY, MEMORY, MIB, SOURCE_UP, UTIL, assert_adds_up, uuid

from sim.node.pod import Container, Pod


def assert_one_line(scene, source, cause, fix):
    time.sleep(1)  # several more attempts
    (line,) = scene.warnings(source)
    assert cause in line.split("Fix: ")[0]
    assert fix in line.split("Fix: ")[1]


def assert_no_container_figure(scrape):
    assert not [name for name in scrape.series if name == UTIL or name.startswith("submeter_container_")]


def test_the_kubelets_socket_can_be_absent_created_and_recreated(scene):
    """https://github.com/NVIDIA/dcgm-exporter/issues/362"""
    scene.cards()
    scene.kubelet.stop()
    scene.worker("busy", busy_percent=30)
    scene.holder("idle", uuid(0))
    scene.start()
    scene.until_source("kubelet", 0)
    scene.until(lambda m: m.by("pod", UTIL) == {"busy": 30})
    assert_one_line(scene, "kubelet", "kubelet.sock: No such file", "--pod-resources-kubelet-socket")
    for late in ("late-1", "late-2"):
        scene.holder(late, uuid(0))
        scene.kubelet.start()
        scene.until(
            lambda m, late=late: m.value(UTIL, pod=late) == 0 and m.value(SOURCE_UP, source="kubelet")
        )
        scene.kubelet.stop()
        assert scene.until_source("kubelet", 0).value(UTIL, pod="busy") == 30


def test_a_reply_of_6_mb_is_read(scene):
    """https://github.com/NVIDIA/dcgm-exporter/issues/509"""
    scene.cards()
    scene.holder("a", "x" * 6_000_000, uuid(0))
    scene.start()
    scene.until_pods("a")


def test_scrapes_and_churn_open_no_connection_and_keep_no_descriptor(scene):
    """https://github.com/NVIDIA/dcgm-exporter/issues/702. `make bench` has the long run, with memory."""
    scene.cards()
    scene.worker("steady")
    scene.start()
    scene.until(lambda m: m.select(UTIL) and all(m.by("source", SOURCE_UP).values()))

    def lasting_descriptors():
        def now():
            folder = f"/proc/{scene.exporter.process.pid}/fd"
            return {os.path.realpath(f"{folder}/{fd}") for fd in os.listdir(folder)}

        first = now()
        time.sleep(0.3)
        return first & now()

    before, calls = lasting_descriptors(), scene.kubelet.calls
    for n in range(5):
        pod, pid = scene.worker(f"job-{n}")
        scene.until_pods("steady", pod.name)
        for _ in range(50):
            scene.exporter.get("/metrics")
        scene.end(pid)
        scene.delete_pod(pod)
    scene.until(lambda _: scene.kubelet.calls > calls + 2)
    assert lasting_descriptors() == before  # a socket's name holds its inode, so it is the same connection


@pytest.mark.skipif(any(name.endswith("SAN_OPTIONS") for name in os.environ), reason="sanitizers add memory")
def test_200_pods_on_8_cards_fit_a_small_limit(scene):
    """https://github.com/NVIDIA/dcgm-exporter/issues/609"""
    scene.cards(*[{}] * 8)
    for n in range(200):
        scene.holder(f"pod-{n}", f"{uuid(n % 8)}::{n}")
    scene.start()
    scene.until(lambda m: len(m.select(UTIL)) == 200)
    with open(f"/proc/{scene.exporter.process.pid}/status") as status:
        assert int(status.read().split("VmHWM:")[1].split()[0]) < 32 * 1024


@pytest.mark.parametrize("without", ["--kubeconfig=", "--container-log-dir=/no/such"])
def test_either_source_of_names_is_enough(scene, without):
    scene.cards()
    scene.worker("busy", busy_percent=30)
    scene.start(without)
    scene.holder("idle", uuid(0))
    scene.until(lambda m: m.by("pod", UTIL) == {"busy": 30, "idle": 0})
    assert len(scene.warnings()) == 1


def test_log_names_alone_name_a_pod_whose_file_name_was_cut(scene):
    scene.cards()
    scene.worker("p" * 220, memory_mib=100)
    scene.start("--kubeconfig=")
    scene.until(lambda m: m.by("pod", MEMORY) == {"p" * 220: 100 * MIB})


def test_no_rbac_gives_no_wrong_or_zero_figure_and_recovers_with_the_usage_so_far(scene):
    scene.cards()
    scene.api.forbidden = True
    scene.worker("busy", busy_percent=30)
    scene.start("--container-log-dir=/no/such")
    scene.until_source("api_server", 0)
    assert_one_line(scene, "api_server", "403: pods is forbidden", "list and watch on pods")
    assert_no_container_figure(scene.until(lambda m: m.value("submeter_gpu_utilization_ratio") == 0.3))
    scene.api.forbidden = False
    scrape = scene.until(lambda m: m.by("pod", UTIL) == {"busy": 30})
    assert scrape.value(BUSY) == scrape.value("submeter_gpu_busy_seconds_total") > 0.25
    scene.until_source("api_server", 1)


def test_a_pod_without_host_pids_says_so_and_has_only_the_cards_figures(scene):
    unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this user may not make a PID namespace")
    scene.cards()
    pod = scene.holder("busy", uuid(0))
    scene.start_load(pod.cgroup(pod.containers[0]), 0, 100, 50)
    scene.start("--proc-root=/proc", wrapper=unshare)
    scene.until_source("host_pids", 0)
    assert_one_line(scene, "host_pids", "PID namespace of its own", "hostPID: true")
    scrape = scene.until(lambda m: m.value("submeter_gpu_unattributed_busy_seconds_total"))
    assert_no_container_figure(scrape)
    assert_adds_up(scrape)
    scene.exporter = None  # unshare passes no signal on


def test_pids_that_are_not_under_the_proc_root_give_no_zero(scene):
    scene.cards()
    pod, pid = scene.worker("busy", busy_percent=30)
    scene.remove_process(pid)
    scene.start()
    assert_no_container_figure(scene.until_source("host_pids", 0))
    scene.put_process(pid, pod.cgroup(pod.containers[0]), "python")
    scene.until(lambda m: m.value(UTIL) == 30 and m.value(SOURCE_UP, source="host_pids") == 1)


@pytest.mark.parametrize(
    ("driver", "trusted"), [("535.161.08", []), ("550.90.07", [MEMORY]), ("570.86.15", [MEMORY, UTIL])]
)
def test_on_a_node_that_is_a_container_only_translated_pids_are_trusted(scene, driver, trusted):
    scene.cards(driver_version=driver)
    scene.worker("busy", busy_percent=30)
    for name, cgroup in {"1": "/../../init.scope", "self": "/"}.items():
        (scene.proc / name).mkdir()
        (scene.proc / name / "cgroup").write_text(f"0::{cgroup}\n")
    scene.start()
    scene.until_source("host_pids", int(UTIL in trusted))
    scene.until(lambda m: m.value("submeter_gpu_busy_seconds_total"))
    scene.until(lambda m: [name for name in (MEMORY, UTIL) if m.select(name)] == trusted)


def test_a_restarted_container_continues_its_series_with_a_fresh_peak(scene):
    scene.cards()
    pod, pid = scene.worker("crashy", memory_mib=900, busy_percent=50)
    scene.start()
    scene.until(lambda m: (m.value(BUSY) or 0) > 0.3)
    scene.end(pid)
    pod.containers[0].state = "terminated"
    scene.put_pod(pod)
    ended = scene.until_pods()
    assert ended.value("submeter_container_gpu_memory_peak_bytes") == 900 * MIB

    pod = scene.put_pod(Pod(pod.name, [Container(device_ids=[uuid(0)])], uid=pod.uid))
    scene.process(pod.cgroup(pod.containers[0]), memory_mib=200, busy_percent=50)
    again = scene.until(lambda m: m.value(BUSY) > ended.value(BUSY) + 0.3)
    assert again.value("submeter_container_gpu_memory_peak_bytes") == 200 * MIB
    start = "submeter_container_gpu_start_time_seconds"
    assert again.value(start) == ended.value(start)
