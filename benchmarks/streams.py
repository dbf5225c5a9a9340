"""Time from capture to a receiver in another process, on this computer. speed.py runs it."""

import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from pythonosc.osc_bundle import OscBundle

from wsau_app.live.outlets import load_lsl

FRAME_COUNT = 400


def measure_lsl_delays() -> list[float]:
    pylsl = load_lsl(on_network=False)
    inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", "wsau", timeout=30)[0])
    return [-inlet.pull_sample(10)[1] + pylsl.local_clock() for _ in range(FRAME_COUNT)]


def measure_osc_delays(receiver: socket.socket) -> list[float]:
    arrivals = [(receiver.recv(65536), time.time()) for _ in range(FRAME_COUNT)]
    return [arrival_s - OscBundle(packet).timestamp for packet, arrival_s in arrivals]


def main(video: str, *options: str) -> None:
    with (
        socket.socket(type=socket.SOCK_DGRAM) as receiver,
        tempfile.TemporaryDirectory() as output_directory,
        ThreadPoolExecutor(2) as pool,
    ):
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(30)
        streams = "--lsl", "--osc", f"127.0.0.1:{receiver.getsockname()[1]}"
        command = (
            sys.executable,
            "-m",
            "wsau_app",
            "analyze",
            video,
            "-o",
            output_directory,
            *streams,
            *options,
        )
        with subprocess.Popen(command) as process:
            futures = {
                "LSL": pool.submit(measure_lsl_delays),
                "OSC": pool.submit(measure_osc_delays, receiver),
            }
            try:
                for name, delays in futures.items():
                    median, percentile_99 = 1000 * np.percentile(delays.result(), [50, 99])
                    print(
                        " ".join([name, *options]),
                        f"{median:.1f} ms; 99% in {percentile_99:.0f} ms",
                    )
            finally:
                process.terminate()


if __name__ == "__main__":
    main(sys.argv[1])
    main(sys.argv[1], "--with-video")
