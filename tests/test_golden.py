"""The numbers of releases 0.1.0 and 0.2.0, which their models must go on giving.

The inputs in `golden/` are made from two public-domain portraits. The tables were made with
OpenCV 4, whose resampling differs from OpenCV 5's by a grey level or so. The tolerances allow for
that and for another processor's rounding.
"""

import re

import numpy as np
import pandas as pd
import pytest

from tests.support.commands import run_wsau
from tests.support.paths import GOLDEN
from wsau_app import Analyzer
from wsau_app.media.image import read_image
from wsau_app.vision.features.blocks import ALL_BLOCKS
from wsau_app.vision.features.compute import compute_features

FIRST_DEFAULT = "--model ../saved/default1.wsau"
RUNS = {
    "plain": f"clip.mp4 pair.jpg --events --summary {FIRST_DEFAULT}",
    "points": "pair.jpg --points --top-k 3 --model paper",
    "openface": f"pair.jpg --format openface {FIRST_DEFAULT}",
    "baseline": "clip.mp4 --baseline ../saved/version1.wsau-rest --model ../saved/version1.wsau",
    "format2": "clip.mp4 --baseline ../saved/version2.wsau-rest --model ../saved/version2.wsau",
    "default": "clip.mp4 pair.jpg --events --summary --sides --expressions",
}
# The first pattern that matches a column applies. Any other column must be equal.
TOLERANCES = {
    r"AU\d\d(_left|_right|_r)?|expression_.*|(mean|peak)_strength.*": 0.02,
    r"box_.|[xy]_\d+|yaw|pitch|roll|pose_T.": 0.5,
    r"gaze_(yaw|pitch)": 1.5,
    r"pose_R.": 0.003,
}
GRADIENT_MODEL_TOLERANCE = 0.04  # HOG normalises flat regions, which amplifies resampling noise


def test_feature_vectors():
    """If this fails, a released block has changed: undo that, and add a new version of it."""
    faces = Analyzer().find_image_faces(read_image(GOLDEN / "pair.jpg")).values()
    golden = np.load(GOLDEN / "features.npz")
    for block in ALL_BLOCKS:
        measured = np.array([compute_features(face).get_block(block) for face in faces])
        errors = np.abs(measured - golden[block.name]) / block.typical_scale
        assert errors.max() < 0.15, block.key
        assert errors.mean() < 0.02, block.key


@pytest.mark.parametrize("name", RUNS)
def test_tables(name, tmp_path, monkeypatch):
    monkeypatch.chdir(GOLDEN)
    run_wsau("analyze", *RUNS[name].split(), "-o", tmp_path / f"{name}.csv")
    goldens = list(GOLDEN.glob(f"{name}.*csv"))
    assert len(goldens) == len(list(tmp_path.glob("*.csv"))) > 0
    for golden in goldens:
        expected = read_expected_table(golden)
        actual = pd.read_csv(tmp_path / golden.name)
        assert list(actual)[: expected.shape[1]] == list(expected)  # new columns go last
        for column in expected:
            assert_column_matches(actual, expected, column, golden.name)


def read_expected_table(path):
    """With the changes that the changelog lists."""
    table = pd.read_csv(path)
    if "measured_s" in table:
        table.loc[table.measured_s < 1, "events_per_minute"] = np.nan
    if path.name == "openface.csv":
        table = table.drop(columns=["frame", "timestamp", "success"])
        table = table.rename(columns={"face_id": "face"})
    return table


def assert_column_matches(actual, expected, column, file_name):
    if column == "top5":  # nearly equal scores may swap
        for ranking, expected_ranking in zip(
            actual.top5.dropna(), expected.top5.dropna(), strict=True
        ):
            assert len(set(ranking.split()) ^ set(expected_ranking.split())) <= 2
    elif column in ("peak_s", "peak_frame"):  # any frame of a held expression may be the highest
        onsets, offsets = (expected[column.replace("peak", end)] for end in ("onset", "offset"))
        assert actual[column].between(onsets, offsets, inclusive="left").all()
    else:
        tolerance = next(
            (t for pattern, t in TOLERANCES.items() if re.fullmatch(pattern, column)), 0
        )
        if file_name == "plain.csv" and re.fullmatch(r"AU\d\d", column):
            tolerance = GRADIENT_MODEL_TOLERANCE
        pd.testing.assert_series_equal(actual[column], expected[column], atol=tolerance)
