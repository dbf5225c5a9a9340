"""The public Python API."""

import subprocess
import sys

import pandas as pd
import pytest

from tests.support.commands import run_wsau
from wsau_app import ExportOptions, WsauError, analyze_table
from wsau_app.core.paths import SAMPLE_IMAGE


def test_analyze_table_matches_the_command_line(clip, tmp_path):
    run_wsau("analyze", clip, SAMPLE_IMAGE, "-o", tmp_path / "a.csv")
    expected = pd.read_csv(tmp_path / "a.csv")
    actual = pd.DataFrame(analyze_table([clip, SAMPLE_IMAGE]))
    # The CSV file has at least 1 decimal in a float column, and 4 in the time and the strengths.
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, atol=0.051)
    columns = ["time_s", *expected.filter(regex=r"^AU\d\d$")]
    assert "AU12" in columns
    pd.testing.assert_frame_equal(actual[columns], expected[columns], atol=5.1e-5)


def test_analyze_table_raises_for_a_missing_input(clip):
    with pytest.raises(WsauError, match=r"missing\.mp4"):
        analyze_table([clip, "missing.mp4"])


def test_analyze_table_rejects_companion_options(clip):
    with pytest.raises(WsauError, match="events can only be written as files"):
        analyze_table(clip, options=ExportOptions(events=True))


def test_api_imports_no_qt_and_prints_nothing(clip):
    code = (
        "import os, sys, wsau_app\n"
        f"wsau_app.analyze_table([{str(SAMPLE_IMAGE)!r}, {str(clip)!r}])\n"
        "assert not any('PySide' in name for name in sys.modules)\n"
        "os.write(2, b'still open')"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout == ""
    assert result.stderr == "still open"
