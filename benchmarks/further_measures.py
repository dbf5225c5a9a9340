"""Measure the figures on blinks, sides, gaze, speech and expressions in docs/accuracy.md.

    uv run python benchmarks/further_measures.py SETS DATA [--only NAME ...]

SETS holds the directories `blinks`, `ck`, `closed_eyes`, `gaze`, `poses`, `smiles` and `wild`, each
with its `labels.csv`. DATA holds `london/`, and `speech/` with its `speech.csv`.
"""

import tempfile
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
import pandas as pd
from evaluation_sets import EvaluationSets, run_benchmarks

from wsau_app import analyze_frame, analyze_table, analyze_video, find_events
from wsau_app.analysis import blinks
from wsau_app.core.arrays import PixelArray
from wsau_app.core.facs import BLINK
from wsau_app.media.image import read_image
from wsau_app.vision.mesh import Region


def analyze_faces(sets: EvaluationSets, name: str) -> pd.DataFrame:
    return sets.analyze_set(name).query("success == 1")


def crop_aligned(sets: EvaluationSets, path: Path) -> PixelArray:
    """With the eyes level, and the bridge of the nose at the centre."""
    face = analyze_frame(path, sets.analyzer).faces[0]
    x, y = face.points[[19, 22, 25, 28]].mean(0)
    region = Region(x, y, 4 * face["eye_span"], np.radians(face.pose.roll))
    return region.crop(read_image(path), 400)


def measure_sides(sets: EvaluationSets) -> None:
    alpha = np.clip((np.arange(400) - 200) / 24 + 0.5, 0, 1)[:, None]
    pairs = []
    for path in sets.list_london_images("neutral"):
        neutral = crop_aligned(sets, path)
        smile = crop_aligned(sets, path.parents[1] / "happiness" / path.name)
        left_smile = (neutral * (1 - alpha) + smile * alpha).astype(np.uint8)  # the image's right
        images = left_smile, left_smile[:, ::-1]
        pairs.append([analyze_frame(image, sets.analyzer).faces[0] for image in images])
    left, right = np.array([[face.sides(12) for face in pair] for pair in pairs]).transpose(1, 0, 2)
    margins = np.append(left[:, 0] - left[:, 1], right[:, 1] - right[:, 0])
    stronger = (margins >= 0.1).mean()
    present = np.mean([face.strength(12) >= 0.5 for pair in pairs for face in pair])
    print(f"Half smiles: own side stronger by 0.1 in {stronger:.0%}; AU12 {present:.0%}")
    errors = np.abs(left - right[:, ::-1])
    print(
        "  mirrored, a side is off by (median, 95%):", np.nanpercentile(errors, (50, 95)).round(3)
    )
    for name in ("smiles", "wild", "closed_eyes"):
        table = analyze_faces(sets, name).dropna(subset="AU43_left")
        fraction = ((table.AU43_left - table.AU43_right).abs() >= 0.25).mean()
        print(f"  {name}: the eyes differ by 0.25 in {fraction:.1%}")


def measure_gaze(sets: EvaluationSets) -> None:
    table = analyze_faces(sets, "gaze").dropna(subset="gaze_yaw")
    for name in ("gaze_yaw", "gaze_pitch"):
        estimate, truth = table[name], table[f"{name}_label"]
        error = (estimate - truth).abs().mean()
        print(f"{name}: r {estimate.corr(truth):.3f}, {error:.1f} degrees off")
    print(f"  of {len(table)}; slope {np.polyfit(truth, estimate, 1)[0]:.2f} up and down")
    turned = analyze_faces(sets, "smiles").query("abs(yaw) > 15")
    medians = turned[["yaw", "gaze_yaw"]].abs().median().round(1).to_dict()
    print(f"  {len(turned)} turned portraits, most looking into the lens: {medians}")
    by_marker = analyze_faces(sets, "poses").groupby("pan").gaze_yaw.median().round()
    print("  by the marker looked at:", by_marker.to_dict())


def copy_without_audio(source_path: Path, destination: Path) -> Path:
    with av.open(str(source_path)) as source, av.open(str(destination), "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = stream
                output.mux(packet)
    return destination


def measure_speech(sets: EvaluationSets) -> None:
    directory = sets.data_directory / "speech"
    accuracies: dict[str, list[float]] = {"with sound": [], "without": []}
    with tempfile.TemporaryDirectory() as temporary_directory:
        for clip in pd.read_csv(directory / "speech.csv").to_dict("records"):
            path = directory / clip["path"]
            videos = path, copy_without_audio(path, Path(temporary_directory, clip["path"]))
            for values, video in zip(accuracies.values(), videos, strict=True):
                table = pd.DataFrame(analyze_table(video, sets.analyzer))
                truth = table.time_s.between(clip["speech_start_s"], clip["speech_end_s"])
                values.append((table.speaking == truth).mean())
    for name, values in accuracies.items():
        print(f"Speech {name}: {np.mean(values):.1%} of frames right, at worst {min(values):.0%}")


def measure_expressions(sets: EvaluationSets) -> None:
    table = analyze_faces(sets, "ck").query("expression_label != 'contempt'")
    recalls = (table.expression == table.expression_label).groupby(table.expression_label).mean()
    print(f"Expressions: {recalls.mean():.1%}", recalls.round(2).to_dict())
    unsmiling = analyze_faces(sets, "wild").query("AU12_label == 0")
    print(f"  wild with no AU12, as happiness: {unsmiling.expression.eq('happiness').mean():.1%}")


def measure_blinks(sets: EvaluationSets) -> None:
    """By counts for each clip. Lower frame rates take every n-th frame, from each offset."""
    directory = sets.sets_directory / "blinks"
    labels = pd.read_csv(directory / "labels.csv")
    clips = [list(analyze_video(directory / path, sets.analyzer)) for path in labels.path]
    for stride in range(1, 7):
        with patch.object(blinks, "MIN_BLINK_FRAME_RATE", 1):  # to measure below the limit too
            counts = [
                [
                    sum(event.au == BLINK for event in find_events(frames[offset::stride]))
                    for frames in clips
                ]
                for offset in range(stride)
            ]
        errors = (counts - labels.blink_count.to_numpy()) / (stride * labels.blink_count.sum())
        missed, extra = -errors.clip(max=0).sum(), errors.clip(min=0).sum()
        print(f"Blinks from 1 frame in {stride}: {missed:.1%} missed, {extra:.1%} extra")


BENCHMARKS = {
    "blinks": measure_blinks,
    "sides": measure_sides,
    "gaze": measure_gaze,
    "speech": measure_speech,
    "expressions": measure_expressions,
}

if __name__ == "__main__":
    run_benchmarks(__doc__, BENCHMARKS)
