"""Real LSL and OSC peers. Run in a network namespace of its own: `receivers.py NAME ARGUMENT...`"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pylsl
from pythonosc.osc_packet import OscPacket

from tests.support.commands import WSAU_COMMAND


def bring_up_loopback():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH14x", b"lo", 0x41))  # SIOCSIFFLAGS


def run_experiment(video, table):
    """Sends a marker at wsau's tenth sample, and receives all that wsau sends."""
    markers = pylsl.StreamOutlet(pylsl.StreamInfo("Cues", "Markers", 1, 0, "string", "cues"))
    osc = socket.socket(type=socket.SOCK_DGRAM)
    osc.bind(("127.0.0.1", 0))
    osc.setblocking(False)
    streams = "--lsl", "--markers", "Cues", "--osc", f"127.0.0.1:{osc.getsockname()[1]}"
    with subprocess.Popen([*WSAU_COMMAND, "analyze", video, "-o", table, *streams]) as process:
        inlet = pylsl.StreamInlet(
            pylsl.resolve_byprop("name", "wsau", timeout=60)[0], recover=False
        )
        labels = inlet.info().get_channel_labels()
        samples = []
        messages = []
        with suppress(pylsl.util.LostError):
            while process.poll() is None:
                values, timestamp = inlet.pull_sample(0.05)
                if values:
                    samples.append([timestamp, pylsl.local_clock() - timestamp, values])
                    if len(samples) == 10 and markers.wait_for_consumers(9):
                        markers.push_sample(["cue, é"], timestamp)
                with suppress(BlockingIOError):
                    while packet := OscPacket(osc.recv(65536)):
                        messages += [
                            [m.message.address, *m.message.params] for m in packet.messages
                        ]
    return {"status": process.returncode, "labels": labels, "lsl": samples, "osc": messages}


def run_without_peers(video, table):
    """No consumer connects, and the marker stream never appears."""
    streams = "--lsl", "--markers", "Cues", "--osc", "127.0.0.1:9"
    result = subprocess.run(
        [*WSAU_COMMAND, "analyze", video, "-o", table, *streams], capture_output=True
    )
    return {"status": result.returncode, "stderr": result.stderr.decode()}


def inspect_window(video):
    """The window's title, and the interface that each of its sockets is bound to."""
    from wsau_app.core.options import LiveOptions
    from wsau_app.gui.app import QApplication, create_window

    app = QApplication([])
    window = create_window()
    live = window.workspace.live
    titles = [window.windowTitle()]
    live.start_replay(Path(video))
    live.streams.apply_options(LiveOptions(lsl=True))
    while live.streams.is_changing or not live.display_state.face:
        app.processEvents()
        time.sleep(0.01)
    titles.append(window.windowTitle())
    interfaces = []
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as duplicate:
            if duplicate.family in (socket.AF_INET, socket.AF_INET6):
                device = duplicate.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16).strip(
                    b"\0"
                )
                interfaces.append(device.decode() or duplicate.getsockname()[0])
    values, _ = pylsl.StreamInlet(pylsl.resolve_byprop("name", "wsau", timeout=9)[0]).pull_sample(9)
    window.close()
    return {"titles": titles, "interfaces": interfaces, "channels": len(values)}


if __name__ == "__main__":
    bring_up_loopback()
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
