"""Real LSL and OSC receivers, in a network namespace with loopback alone."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.support.commands import NETWORK_NAMESPACE_COMMAND, read_rows, run_wsau_process
from tests.support.paths import ROOT


@pytest.fixture
def run_peers():
    if not shutil.which("unshare") or subprocess.call([*NETWORK_NAMESPACE_COMMAND, "true"]):
        pytest.skip("needs permission to create a network namespace")

    def run(*arguments):
        command = [
            *NETWORK_NAMESPACE_COMMAND,
            sys.executable,
            "-m",
            "tests.support.receivers",
            *arguments,
        ]
        return json.loads(subprocess.check_output(command, cwd=ROOT, timeout=120))

    return run


def test_a_replay_sends_its_table_and_records_markers_on_its_clock(run_peers, clip, tmp_path):
    report = run_peers("run_experiment", clip, tmp_path / "r.csv")
    table = pd.read_csv(tmp_path / "r.csv").drop(columns=["source", "top5", "clock", "withheld"])
    assert report["status"] == 0
    assert report["labels"] == list(table)
    assert len(table) == 60
    timestamps, delays, values = zip(*report["lsl"], strict=True)
    sent = pd.DataFrame(values, columns=table.columns)
    expected = table.tail(len(sent)).reset_index(drop=True)
    assert len(sent) > 35
    assert sent.AU12.isna().sum() == 10
    assert min(delays) > 0
    for column in table:  # the table rounds pixels and degrees to one decimal, and the rest to four
        is_coarse = column.startswith(("box_", "gaze_")) or column in ("yaw", "pitch", "roll")
        tolerance = 0.051 if is_coarse else 1e-4
        pd.testing.assert_series_equal(
            sent[column], expected[column], check_dtype=False, atol=tolerance
        )
    assert np.diff(timestamps) == pytest.approx(np.diff(expected.time_s), abs=2e-3)
    smiles = [value for address, value in report["osc"] if address == "/wsau/0/AU12"]
    assert smiles == pytest.approx(table.AU12.dropna().tolist(), abs=1e-4)
    (marker,) = read_rows(tmp_path / "r.markers.csv")
    assert marker["trial_type"] == "cue, é"
    assert marker["origin"] == "Cues"
    assert float(marker["onset"]) == pytest.approx(expected.time_s[9], abs=5e-3)


def test_absent_peers_cost_no_frame_and_missing_markers_are_reported(run_peers, clip, tmp_path):
    report = run_peers("run_without_peers", clip, tmp_path / "r.csv")
    assert report["status"] == 1
    assert len(read_rows(tmp_path / "r.csv")) == 60
    assert "no LSL stream named 'Cues' was found" in report["stderr"]


def test_the_window_shows_its_stream_and_keeps_it_to_this_computer(run_peers, clip):
    report = run_peers("inspect_window", clip)
    assert ["LSL to this computer" in title for title in report["titles"]] == [False, True]
    assert set(report["interfaces"]) == {"lo", "127.0.0.1"}
    assert report["channels"] > 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--osc 9000", "not an OSC address"),
        ("--with-video", "for a camera"),
        ("--lsl-network", "goes with --lsl"),
        ("--lsl --scheduler x", "not a camera"),
    ],
)
def test_options_that_cannot_work_are_refused(clip, tmp_path, options, message):
    result = run_wsau_process("analyze", clip, "-o", tmp_path / "a.csv", *options.split())
    assert result.returncode == 2
    assert message in result.stderr
    assert list(tmp_path.iterdir()) == []
