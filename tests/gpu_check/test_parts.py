"""The check's small pure parts."""

import os
from collections import Counter
from pathlib import Path

import pytest

from gpu_check import recording
from gpu_check.judge import parse
from gpu_check.judge.verdict import Missing
from gpu_check.measure import pids
from gpu_check.measure.workload import owner
from gpu_check.recording import MIB

PEERS = os.environ.get("SUBMETER_PEER_DATA")


@pytest.mark.parametrize(
    ("before", "opened", "holding", "expected"),
    [
        pytest.param({}, {7: 500}, {7: 564}, 7, id="own pid"),
        pytest.param({}, {9001: 500}, {9001: 564}, 9001, id="host pid"),
        pytest.param({7: 90}, {7: 90, 9001: 500}, {7: 90, 9001: 564}, 9001, id="a stranger has our number"),
        pytest.param({}, {1: 500, 2: 500}, {1: 900, 2: 564}, 2, id="a neighbour starts at the same time"),
        pytest.param({}, {1: 500, 2: 500}, {1: 564, 2: 564}, None, id="and grows alike"),
        pytest.param({1: 500}, {1: 1000}, {1: 1064}, 1, id="a sandbox shows all as one"),
        pytest.param({}, {9001: 0}, {9001: 0}, 9001, id="no memory figures"),
        pytest.param({}, {}, {}, None, id="nothing is listed"),
    ],
)
def test_a_workload_is_found_in_the_process_list(before, opened, holding, expected):
    lists = ({pid: mib * MIB for pid, mib in each.items()} for each in (before, opened, holding))
    assert pids.listed_pid(7, 64 * MIB, *lists) == expected


@pytest.mark.parametrize(
    ("listed", "before", "after", "expected"),
    [
        pytest.param(7, {3}, {3, 7, 8}, 7, id="as listed"),
        pytest.param(7, {3}, {3, 9001}, 9001, id="only the list is translated"),
        pytest.param(7, {3}, {3, 9001, 9002}, None, id="two newcomers"),
        pytest.param(None, set(), set(), None, id="no samples"),
    ],
)
def test_a_workload_is_found_in_the_samples(listed, before, after, expected):
    assert pids.sampled_pid(7, listed, before, after) == expected


def test_turns_have_exact_shares_and_no_fixed_order():
    deck = ["a", "b", "b", *[""] * 7]
    turns = [owner(deck, slot) for slot in range(1000)]
    assert Counter(turns) == {"a": 100, "b": 200, "": 700}
    assert {slot % 10 for slot, name in enumerate(turns) if name == "a"} == set(range(10))


def test_metrics_keep_one_card_and_refuse_duplicates():
    metrics = parse.Metrics('m{uuid="A",x="a\\"}"} 1\nm{uuid="B"} 2\nup 1e3', "A")
    assert (metrics.all("m"), metrics.one("up")) == ([1], 1000)
    with pytest.raises(Missing, match="twice"):
        parse.Metrics("up 1\nup 1", "A")


def test_smi_rows_without_figures_are_left_out():
    assert parse.numeric_rows("WARNING: infoROM is corrupted\n12, 500\n13, [N/A]\n") == [[12, 500]]


@pytest.mark.skipif(not PEERS, reason="SUBMETER_PEER_DATA is not set")
def test_a_real_pmon_capture_is_read():
    capture = (Path(PEERS) / "nvidia-smi/h100-80gb-hbm3__590.48.01.txt").read_text()
    section = capture.split("load :: pmon")[1].split("load :: dmon")[0]
    assert parse.pmon(section) == {11327: [0] * 5, 11328: [0] * 5, 11345: [99] * 5}


def test_a_recording_cut_off_in_mid_line_keeps_its_whole_lines(tmp_path):
    writer = recording.Writer(tmp_path)
    writer.note("machine", format=recording.FORMAT)
    writer.reply({"call": "first"})
    with (tmp_path / recording.NVML_FILE).open("a") as file:
        file.write('{"call":"seco')
    assert recording.read(tmp_path)[0] == [{"phase": "setup", "call": "first"}]


def test_a_recording_of_another_format_is_refused(tmp_path):
    recording.Writer(tmp_path).note("machine", format=recording.FORMAT + 1)
    with pytest.raises(ValueError, match="not a recording of format"):
        recording.read(tmp_path)
