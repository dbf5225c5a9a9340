"""Measure the figures on real and degraded faces in docs/accuracy.md.

    uv run python benchmarks/real_faces.py SETS DATA [--model FILE] [--only NAME ...]

SETS holds the directories `wild`, `poses`, `closed_eyes`, `smiles` and `fairface`, each with its
`labels.csv`. DATA holds `london/neutral` and `london/happiness`.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import cv2
import numpy as np
import pandas as pd
from evaluation_sets import COMMON_15_AUS, EvaluationSets, run_benchmarks

from wsau_app import analyze_frame
from wsau_app.core.arrays import FloatArray, PixelArray
from wsau_app.core.facs import format_au, get_region_matrix
from wsau_app.learning.metrics import compute_auc, compute_f1
from wsau_app.media.frame import PlanarImage
from wsau_app.media.image import read_image
from wsau_app.vision.mesh import Region

OLDEST_AGE_GROUPS = ["60-69", "more than 70"]
PORTRAIT_FACE_WIDTH = 155


def analyze_faces(sets: EvaluationSets, name: str, stride: int = 1) -> pd.DataFrame:
    """The rows with a face, plus the count of present AUs and the fraction that is measured."""
    table = sets.analyze_set(name, stride)
    strengths = table[[format_au(au) for au in sets.analyzer.model.aus]]
    table = table.assign(aus=(strengths >= 0.5).sum(axis=1), given=strengths.notna().mean(axis=1))
    print(f"{name}: a face in {table.success.mean():.1%} of {len(table):,} pictures")
    return table[table.success == 1]


def measure_wild(sets: EvaluationSets) -> None:
    table = analyze_faces(sets, "wild")
    metrics = {}
    for au in sets.analyzer.model.aus:
        column = format_au(au)
        measured = table[table[column].notna()]
        strengths = measured[column].to_numpy()
        truth = measured[f"{column}_label"].to_numpy() == 1
        f1 = compute_f1(strengths >= 0.5, truth)
        auc = compute_auc(strengths, truth)
        metrics[au] = f1, auc, len(measured) / len(table)
        print(f"  {column}: F1 {f1:.2f}, AUC {auc:.2f} of {truth.sum()}")
    means = np.array([metrics[au] for au in COMMON_15_AUS]).mean(0)
    print("  15 AUs: F1 {:.3f}, AUC {:.3f}, {:.1%} given".format(*means))


def measure_poses(sets: EvaluationSets) -> None:
    table = analyze_faces(sets, "poses")
    near = table[(table.tilt.abs() <= 30) & (table.pan.abs() <= 30)]
    print(f"  within 30 degrees: {near.aus.mean():.2f} AUs a face, {near.given.mean():.1%} given")
    for name, angle in (("tilt", table.tilt), ("pan", table.pan.abs())):
        print(f"  by {name}:", table.groupby(angle)[["aus", "given"]].mean().round(2).T, sep="\n")
    frontal = table[table.pan.abs() <= 30]
    print("  by tilt, pan within 30:", frontal.groupby("tilt").aus.mean().round(2).to_dict())


def measure_eyes_and_smiles(sets: EvaluationSets) -> None:
    closed = analyze_faces(sets, "closed_eyes")
    print(f"  AU43 on {(closed.AU43 >= 0.5).mean():.1%}, AU7 on {(closed.AU07 >= 0.5).mean():.1%}")
    table = analyze_faces(sets, "smiles")
    measured = table[table.AU12.notna()]
    truth = measured.smile.to_numpy() == 1
    strengths = measured.AU12.to_numpy()
    accuracy = ((strengths >= 0.5) == truth).mean()
    print(
        f"  AUC {compute_auc(strengths, truth):.4f}, {accuracy:.1%} right, "
        f"{len(measured) / len(table):.1%} given; AU43 on {(table.AU43 >= 0.5).mean():.1%}"
    )


def measure_groups(sets: EvaluationSets) -> None:
    table = analyze_faces(sets, "fairface", stride=3)
    table["age"] = table.age.replace(OLDEST_AGE_GROUPS, "60+")
    eye_span = np.hypot(table.x_28 - table.x_19, table.y_28 - table.y_19)
    has_closed_lips = (table.y_47 - table.y_44) / eye_span < 0.015
    is_frontal = (table.yaw.abs() < 20) & (table.pitch.abs() < 15)
    calm = table[has_closed_lips & ~(table.AU12 >= 0.5) & is_frontal]
    for column in ("age", "gender", "race"):
        summary = {
            "calm faces": calm.groupby(column).size(),
            "AUs on each": calm.groupby(column).aus.mean().round(2),
            "withheld of them": 1 - calm.groupby(column).given.mean().round(3),
            "of all faces": 1 - table.groupby(column).given.mean().round(3),
        }
        print(pd.DataFrame(summary))


def crop_london_portraits(sets: EvaluationSets, expression: str) -> Iterator[PixelArray]:
    """360 pixels square, with the outer eye corners 100 pixels apart."""
    for path in sets.list_london_images(expression):
        face = analyze_frame(path).faces[0]
        region = Region(face.region.x, face.region.y, 3.6 * face["eye_span"])
        yield region.crop(read_image(path), 360)


def read_web_portraits(sets: EvaluationSets, count: int) -> list[PixelArray]:
    paths = sorted((sets.sets_directory / "smiles").glob("*.jpg"))[::5][:count]
    return [read_image(path).to_rgb() for path in paths]


def score_images(sets: EvaluationSets, images: Iterable[PixelArray]) -> FloatArray:
    missing = np.full(len(sets.analyzer.model.aus), np.nan)
    return np.array([face.scores if face else missing for face in map(sets.find_face, images)])


def create_degradations() -> dict[str, Callable[[PixelArray], PixelArray]]:
    random = np.random.default_rng(0)

    def resize(x_scale: float, y_scale: float, rgb: PixelArray) -> PixelArray:
        return cv2.resize(rgb, None, None, x_scale, y_scale, cv2.INTER_AREA)

    def blur(sigma: float, rgb: PixelArray) -> PixelArray:
        return cv2.GaussianBlur(rgb, (0, 0), sigma)

    def darken(gain: float, rgb: PixelArray) -> PixelArray:
        return np.asarray((rgb * gain + random.normal(0, 1.5, rgb.shape)).clip(0, 255), np.uint8)

    degradations: dict[str, Callable[[PixelArray], PixelArray]] = {
        "left of the nose cut off": lambda rgb: rgb[:, 170:],
        "brows cut off": lambda rgb: rgb[135:],
        "eyes cut off": lambda rgb: rgb[165:],
        "mouth cut off": lambda rgb: rgb[:215],
        "lower lip cut off": lambda rgb: rgb[:228],
        "12% narrower": partial(resize, 0.88, 1),
        "12% wider": partial(resize, 1.12, 1),
    }
    for width in (18, 24, 30, 36):
        scale = width / PORTRAIT_FACE_WIDTH
        degradations[f"{width} pixels wide"] = partial(resize, scale, scale)
    for sigma in (3, 4, 5, 7):
        degradations[f"blurred by {sigma}% of the eye span"] = partial(blur, sigma)
    for gain in (0.2, 0.1, 0.06):
        degradations[f"{gain:.0%} of the light"] = partial(darken, gain)
    return degradations


def measure_degradations(sets: EvaluationSets) -> None:
    neutral_images = list(crop_london_portraits(sets, "neutral"))
    smile_images = list(crop_london_portraits(sets, "happiness"))
    clean_neutral = score_images(sets, neutral_images)
    clean_smile = score_images(sets, smile_images)
    au12_fraction = (clean_smile[:, sets.analyzer.model.aus.index(12)] >= 0).mean()
    print(f"London: AU12 on {au12_fraction:.0%} of smiles")
    for name, degrade in create_degradations().items():
        neutral = score_images(sets, map(degrade, neutral_images))
        smile = score_images(sets, map(degrade, smile_images))
        gained = ((neutral >= 0) & ~(clean_neutral >= 0)).any(1).mean()
        is_expected = (clean_smile >= 0) & np.isfinite(smile)
        lost = f"{(smile[is_expected] < 0).mean():4.0%}" if is_expected.any() else "   -"
        print(
            f"  {name:32}{np.isfinite(neutral).mean():5.0%} given, {gained:4.0%} gain a false AU, "
            f"{lost} of smiles' AUs lost"
        )


def measure_inverted(sets: EvaluationSets) -> None:
    images = [*read_web_portraits(sets, 400), *crop_london_portraits(sets, "neutral")]
    inverted = (PlanarImage.from_rgb(rgb[::-1, ::-1].copy()) for rgb in images)
    results = map(sets.analyzer.find_image_faces, inverted)
    rolls = np.abs([faces[0].pose.roll for faces in results if faces])
    print(
        f"Upside down: {(rolls > 130).sum()} of {len(images)} right, {(rolls <= 130).sum()} wrong"
    )


def measure_masks(sets: EvaluationSets) -> None:
    """These masks differ from the training ones, and are drawn before the mesh is fitted."""
    random = np.random.default_rng(0)
    colours = (150, 200, 230), (240, 240, 240), (25, 25, 30), (60, 80, 140), (200, 165, 145)
    scores = []
    for index, rgb in enumerate(read_web_portraits(sets, 300)):
        if face := sets.find_face(rgb):
            polygon = face["landmarks"][[*range(2, 15), random.choice([28, 29, 30])]]
            cloth = np.zeros(rgb.shape[:2], np.uint8)
            cv2.fillPoly(cloth, [polygon.round().astype(int)], 255, cv2.LINE_AA)
            folds = cv2.resize(random.normal(1, 0.08, (14, 4)), cloth.shape[::-1])[..., None]
            alpha = cv2.GaussianBlur(cloth, (3, 3), 0)[..., None] / 255
            masked = rgb * (1 - alpha) + alpha * folds * colours[index % len(colours)]
            if masked_face := sets.find_face(masked.clip(0, 255).astype(np.uint8)):
                scores.append(masked_face.scores)
    regions = get_region_matrix(sets.analyzer.model.aus)
    brows, _, mouth = (np.array(scores)[:, aus] for aus in regions)
    print(
        f"Drawn masks, {len(scores)} found: the mouth given on",
        f"{np.isfinite(mouth).any(1).mean():.1%}, with an AU on {(mouth >= 0).any(1).mean():.1%};",
        f"brows given on {np.isfinite(brows).all(1).mean():.0%}",
    )


BENCHMARKS = {
    "wild": measure_wild,
    "poses": measure_poses,
    "eyes_and_smiles": measure_eyes_and_smiles,
    "degradations": measure_degradations,
    "inverted": measure_inverted,
    "masks": measure_masks,
    "groups": measure_groups,
}

if __name__ == "__main__":
    run_benchmarks(__doc__, BENCHMARKS)
