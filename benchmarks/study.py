"""Writes a study of many analysed recordings, for speed.py.

Only one video is analysed. The others are copies with another last byte, and its measurements are
put in the cache under their keys.
"""

import shutil
from pathlib import Path

from wsau_app import Analyzer
from wsau_app.analysis.analyzer import cache_chunks
from wsau_app.media.sources import Source

TRIAL_COUNT = 100


def write_log(path: Path, shift_s: float = 0.0, trial_count: int = TRIAL_COUNT) -> None:
    rows = (f"{2 + 5.9 * index + shift_s:.2f},4,{'ab'[index % 2]}" for index in range(trial_count))
    path.write_text("\n".join(["onset,duration,trial_type", *rows]) + "\n")


def write_study(video: Path, directory: Path, count: int, trial_count: int = TRIAL_COUNT) -> Path:
    """Return the manifest's path."""
    analyzer = Analyzer()
    chunks = list(analyzer.measure(Source.from_file(video)))
    directory.mkdir(parents=True, exist_ok=True)
    rows = ["path,participant,rest,trials"]
    for index in range(count):
        copy = directory / f"P{index}.mp4"
        if not copy.exists():
            shutil.copy(video, copy)
            with copy.open("ab") as file:
                file.write(bytes([index]))
        source = Source.from_file(copy)
        list(cache_chunks(analyzer.compute_cache_key(source), source, chunks))
        write_log(directory / f"P{index}.csv", trial_count=trial_count)
        rows.append(f"P{index}.mp4,P{index},0-0.5,P{index}.csv")
    manifest = directory / "study.csv"
    manifest.write_text("\n".join(rows) + "\n")
    return manifest
