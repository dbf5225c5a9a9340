"""Nothing reaches for the network, native libraries included.

The work runs in a network namespace of its own, where there is no network to reach, while strace
lists every socket call.
"""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support.commands import NETWORK_NAMESPACE_COMMAND
from tests.support.paths import ROOT

WORKFLOW_CODE = """
import sys, time
from functools import partial
from pathlib import Path
from wsau_app.cli import wsau
from wsau_app.gui.app import QApplication, create_window
from wsau_app.media.feed import loop_video

clip, faces, out = sys.argv[1:]
Path(out, "study.csv").write_text(f"path,participant\\n{clip},A\\n")
for command in (
    ["analyze", clip, faces, "-o", f"{out}/tables", "--elan", "--video", "--workers", "4"],
    ["train", faces, "-o", f"{out}/model"],
    ["evaluate", faces, "--model", f"{out}/model"],
    ["study", f"{out}/study.csv", "-o", f"{out}/study"],
    ["calibrate", clip, "-o", f"{out}/rest"],
):
    try:
        wsau(command)
    except SystemExit as end:
        assert not end.code

def wait_until(condition):
    while not condition():
        app.processEvents()
        time.sleep(0.01)

app = QApplication([])
window = create_window()
window.show()
state = window.workspace
state.live.open_source("camera:0", partial(loop_video, Path(clip)))
wait_until(lambda: state.live.display_state.face)
state.live.close_source()
window.open_source(clip)
window.open_source(faces)
wait_until(lambda: state.review.is_finished and state.label.editor)
state.train.start()
wait_until(lambda: state.train.result)
window.close()
"""


@pytest.fixture
def trace_network_calls(tmp_path):
    tools = shutil.which("strace") and shutil.which("unshare")
    if not tools or subprocess.call(
        [*NETWORK_NAMESPACE_COMMAND, "strace", "-o", "/dev/null", "true"]
    ):
        pytest.skip("needs strace, and permission to create a network namespace")

    def run(code, *arguments):
        log = tmp_path / "calls"
        trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=network", "-o", log]
        command = [*NETWORK_NAMESPACE_COMMAND, *trace, sys.executable, "-c", code, *arguments]
        subprocess.run(command, check=True, timeout=240, cwd=ROOT)
        return re.findall(r".*(?:AF_INET|AF_PACKET).*", log.read_text())

    return run


def test_strace_sees_an_attempt(trace_network_calls):
    calls = trace_network_calls("import socket; socket.socket().connect_ex(('127.0.0.1', 9))")
    assert any("connect(" in call for call in calls)


@pytest.mark.needs_qt
def test_analysing_training_and_the_window_open_no_network_socket(
    trace_network_calls, clip, labelled_directory, tmp_path
):
    assert trace_network_calls(WORKFLOW_CODE, clip, labelled_directory, tmp_path) == []
    assert (tmp_path / "tables" / "clip.mp4.annotated.mp4").exists()
