"""Time whole wsau processes against the plain loop, and print the ratios.

    uv run python benchmarks/speed.py [--data DATA] [--portraits DIRECTORY] [--only NAME ...]

DATA holds real footage: `speech/` with clips of the GRID corpus, and `videos/rotated_outdoor.mp4`.
Without it, synthetic inputs are used. They are generated once, under build/benchmarks. Every run
starts with an empty cache. Use an otherwise idle machine.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import inputs
import psutil
import study

SCRIPT_DIRECTORY = Path(__file__).parent
WORK_DIRECTORY = SCRIPT_DIRECTORY.parent / "build" / "benchmarks"
HD = 1280, 720
WSAU = sys.executable, "-m", "wsau_app"
TIMED_TRAINING_CODE = """
import sys, time
from wsau_app.cli import wsau
from wsau_app.datasets import training
fit_model = training.fit_model
def time_fit(*arguments):
    start = time.perf_counter()
    model = fit_model(*arguments)
    print(time.perf_counter() - start)
    return model
training.fit_model = time_fit
wsau(sys.argv[1:])
"""


class Timing(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    stdout: str


def time_process(*command: object) -> Timing:
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_s = time.perf_counter()
        start_cpu_s = sum(os.times()[2:4])
        peak_bytes = 0
        process = subprocess.Popen([str(word) for word in command], stdout=stdout, stderr=stderr)
        monitor = psutil.Process(process.pid)
        while process.poll() is None:
            peak_bytes = max(peak_bytes, monitor.memory_info().rss)
            time.sleep(0.02)
        wall_s = time.perf_counter() - start_s
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{stderr.read()}")
        return Timing(wall_s, sum(os.times()[2:4]) - start_cpu_s, peak_bytes / 1e6, stdout.read())


def time_script(name: str, *arguments: object) -> Timing:
    return time_process(sys.executable, SCRIPT_DIRECTORY / name, *arguments)


@cache
def create_reference_environment() -> str:
    """Return its interpreter, so that no timing includes uv. UV_PYTHON may name a Python 3.12."""
    uv = os.environ.get("UV", "uv")
    script = SCRIPT_DIRECTORY / "plain_loop.py"
    subprocess.run([uv, "sync", "--quiet", "--script", script], check=True)
    return subprocess.check_output([uv, "python", "find", "--script", script], text=True).strip()


def time_plain_loop(source: Path) -> Timing:
    return time_process(create_reference_environment(), SCRIPT_DIRECTORY / "plain_loop.py", source)


def delete_results() -> None:
    for name in ("out", "cache"):
        shutil.rmtree(WORK_DIRECTORY / name, ignore_errors=True)


def time_analyze(source: Path, *options: object) -> Timing:
    delete_results()
    return time_process(*WSAU, "analyze", source, "-o", WORK_DIRECTORY / "out", *options)


def time_api(source: Path, function: str = "analyze_table") -> Timing:
    code = f"import sys, wsau_app; wsau_app.{function}(sys.argv[1])"
    return time_process(sys.executable, "-c", code, source)


def time_uncached_api(source: Path) -> Timing:
    delete_results()
    return time_api(source)


def time_training(directory: Path) -> Timing:
    """Its `stdout` is the seconds spent fitting."""
    arguments = "train", directory, "-o", WORK_DIRECTORY / "model", "--overwrite"
    return time_process(sys.executable, "-c", TIMED_TRAINING_CODE, *arguments)


def print_row(name: str, value: str, note: str = "") -> None:
    print(f"{name:48}{value:>8}   {note}", flush=True)


def compare_with_plain_loop(
    name: str, source: Path, run_count: int = 1, time_wsau: Callable[[Path], Timing] = time_analyze
) -> None:
    """Alternate the two, and take the fastest run of each."""
    pairs = [(time_plain_loop(source), time_wsau(source)) for _ in range(run_count)]
    reference, wsau = map(min, zip(*pairs, strict=True))
    times = (f"{run.wall_s:.1f} s ({run.cpu_s:.1f} s of processor)" for run in (wsau, reference))
    note = f"{' against '.join(times)}, {wsau.peak_mb:.0f} MB"
    print_row(name, f"{reference.wall_s / wsau.wall_s:.2f}x", note)


def get_two_minute_video(data: Path | None) -> Path:
    if data:
        return inputs.join_clips(
            WORK_DIRECTORY / "real.mp4", sorted(data.glob("speech/*.mpg")), 120
        )
    return inputs.write_video(WORK_DIRECTORY / "720p.mp4", HD, 120)


def benchmark_real_footage(data: Path | None) -> None:
    if not data:
        print("No --data, so no figures on real footage")
        return
    clips = sorted(data.glob("speech/*.mpg"))
    video = get_two_minute_video(data)
    compare_with_plain_loop("Real 720p, two minutes, one face", video, run_count=2)
    compare_with_plain_loop("The same through Python", video, time_wsau=time_uncached_api)
    compare_with_plain_loop(
        "The same with --workers 1", video, time_wsau=lambda v: time_analyze(v, "--workers", 1)
    )
    light_video = inputs.join_clips(WORK_DIRECTORY / "light.mp4", clips, 120, "ultrafast")
    compare_with_plain_loop("The same, encoded as a webcam recorder does", light_video)
    directory = WORK_DIRECTORY / "real clips"
    for index in range(40):
        clip = inputs.join_clips(directory / f"{index}.mp4", [clips[index % len(clips)]], 2)
        with clip.open("ab") as file:  # a distinct last byte defeats the cache
            file.write(bytes([index]))
    compare_with_plain_loop("A folder of forty real 2 s clips", directory)
    first_s = time_analyze(directory).wall_s
    options = "-o", WORK_DIRECTORY / "out", "--events", "--summary", "--elan"
    added_s = time_process(*WSAU, "analyze", directory, *options).wall_s
    name = "Adding events, summary and ELAN: share of that"
    print_row(name, f"{added_s / first_s:.2f}", f"{added_s:.1f} s")
    compare_with_plain_loop("Hand-held, 17 s", data / "videos" / "rotated_outdoor.mp4", run_count=3)


def benchmark_synthetic(_data: Path | None) -> None:
    one_face = inputs.write_video(WORK_DIRECTORY / "one.mp4", HD, 40)
    sources = {
        "1080p, 40 s": inputs.write_video(WORK_DIRECTORY / "1080p.mp4", (1920, 1080), 40),
        "4K, 10 s": inputs.write_video(WORK_DIRECTORY / "4k.mp4", (3840, 2160), 10),
        "720p, 40 s, no face": inputs.write_video(WORK_DIRECTORY / "empty.mp4", HD, 40, 0),
        "720p, 40 s": one_face,
        "2,000 VGA pictures, busy backgrounds": inputs.write_images(
            WORK_DIRECTORY / "pictures", 2000
        ),
        "30 photos of 12 megapixels": inputs.write_images(
            WORK_DIRECTORY / "photos", 30, (4000, 3000)
        ),
    }
    for name, source in sources.items():
        compare_with_plain_loop(name, source)
    three_faces = inputs.write_video(WORK_DIRECTORY / "three.mp4", HD, 40, 3)
    ratio = time_analyze(three_faces).wall_s / time_analyze(one_face).wall_s
    print_row("Three faces, time against one", f"{ratio:.2f}x")


def benchmark_training(_data: Path | None, counts: tuple[int, ...] = (2000, 20_000)) -> None:
    for count in counts:
        directory = inputs.write_images(WORK_DIRECTORY / f"labelled {count}", count, (320, 240))
        delete_results()
        first = time_training(directory)
        note = f"fitting {float(first.stdout):.1f} s, {first.peak_mb:.0f} MB"
        print_row(f"Training on {count:,} pictures", f"{first.wall_s:.1f} s", note)
        print_row("The same again", f"{time_training(directory).wall_s:.1f} s")


def benchmark_studies(_data: Path | None) -> None:
    video = inputs.write_video(WORK_DIRECTORY / "ten minutes.mp4", (320, 240), 600)
    for count in (10, 100):
        directory = WORK_DIRECTORY / f"study {count}"
        manifest = study.write_study(video, directory, count)
        command = *WSAU, "study", manifest, "-o", directory / "results", "--overwrite"
        print_row(
            f"A study of {count} analysed recordings", f"{time_process(*command).wall_s:.1f} s"
        )
        study.write_log(directory / "P0.csv", shift_s=0.5)
        rerun = time_process(*command)
        print_row(
            "The same, after a log has changed", f"{rerun.wall_s:.1f} s", f"{rerun.peak_mb:.0f} MB"
        )
        print_row(
            "The same in Python, tables only", f"{time_api(manifest, 'run_study').wall_s:.1f} s"
        )
        print(time_script("window.py", "study", manifest).stdout, end="")


def benchmark_streams(data: Path | None) -> None:
    print(time_script("streams.py", get_two_minute_video(data)).stdout, end="")


def benchmark_window(data: Path | None) -> None:
    delete_results()
    video = get_two_minute_video(data)
    hour = inputs.repeat_video(WORK_DIRECTORY / f"{video.stem} hour.mp4", video, 30)
    for name, source in (("live", video), ("review", hour), ("grid", WORK_DIRECTORY / "grid")):
        timing = time_script("window.py", name, source)
        print(f"{timing.stdout}  peak memory {timing.peak_mb:.0f} MB", flush=True)


BENCHMARKS: dict[str, Callable[[Path | None], None]] = {
    "real": benchmark_real_footage,
    "synthetic": benchmark_synthetic,
    "training": benchmark_training,
    "studies": benchmark_studies,
    "streams": benchmark_streams,
    "window": benchmark_window,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--portraits", type=Path, help="a directory of real portraits, as .jpg")
    parser.add_argument("--only", nargs="*", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--also", nargs="*", type=Path, default=[], help="your own inputs")
    arguments = parser.parse_args()
    os.environ["WSAU_CACHE_DIR"] = str(WORK_DIRECTORY / "cache")
    os.environ["WSAU_DATA_DIR"] = str(WORK_DIRECTORY / "data")
    # Every real installation keeps compiled bytecode, so both sides get it.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    warm_up_video = inputs.write_video(WORK_DIRECTORY / "short.mp4", HD, 1)
    for time_run in (time_plain_loop, time_analyze, time_uncached_api):
        time_run(warm_up_video)
    for name in arguments.only:
        BENCHMARKS[name](arguments.data)
    for source in filter(None, [arguments.portraits, *arguments.also]):
        compare_with_plain_loop(source.name, source)


if __name__ == "__main__":
    main()
