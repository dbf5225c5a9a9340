"""Runs the `wsau` command, and reads what it writes."""

import csv
import io
import re
import subprocess
import sys
import time

from click.testing import CliRunner

from wsau_app.cli import wsau as command

NETWORK_NAMESPACE_COMMAND = ["unshare", "--net", "--map-root-user"]
"""Runs a command in a network namespace of its own."""
WSAU_COMMAND = [sys.executable, "-m", "wsau_app"]


def run_wsau(*arguments, status=0):
    """In this process, which is quicker. A traceback fails the test."""
    result = CliRunner().invoke(command, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def run_wsau_process(*arguments, **options):
    return subprocess.run(
        [*WSAU_COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=120,
        **options,
    )


def read_rows(table):
    text = table if isinstance(table, str) else table.read_text(encoding="utf-8-sig")
    return list(csv.DictReader(io.StringIO(text, newline="")))


def analyze_to_rows(*arguments):
    return read_rows(run_wsau("analyze", *arguments, "-o", "-").stdout)


def get_present_aus(row):
    return {
        int(name[2:4]) for name, cell in row.items() if name.endswith("_present") and cell == "1"
    }


def get_strengths(row):
    """In the order of the AUs' numbers, with NaN for one that is withheld."""
    return [float(row[name] or "nan") for name in sorted(row) if re.fullmatch(r"AU\d\d", name)]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
