"""Unreadable AUs are withheld from every output, and readable AUs are reported."""

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import scenes, synthetic_examples
from tests.support.commands import analyze_to_rows, get_present_aus, read_rows, run_wsau
from tests.support.scenes import (
    add_occlusion,
    create_neutral_person,
    create_smiling_person,
    render_scene,
)
from tests.support.tracking import track_scenes
from wsau_app import analyze_frame, analyze_table, load_baseline, load_model
from wsau_app.analysis.measures.visibility import _apply_hysteresis
from wsau_app.core.facs import FACE_REGIONS
from wsau_app.learning.config import TrainingConfig
from wsau_app.learning.fitting import fit_model

BROW_AUS = {1, 2, 4}
EYE_AUS = {5, 7, 43}
MOUTH_AUS = set(load_model().aus) - BROW_AUS - EYE_AUS - {6, 9}


def get_measured_aus(face):
    return {au for au, strength in zip(face.aus, face.strengths, strict=True) if strength >= 0}


def render_smile(size=(640, 480), **placement):
    return render_scene(create_smiling_person(**placement), size=size)


def render_masked_smile():
    return render_scene(add_occlusion(create_smiling_person(), "mouth"))


def render_dark_smile():
    return render_smile() // 16


@pytest.fixture(scope="module")
def masked_video(tmp_path_factory):
    """A smile of 60 frames, with a mask in frames 15 to 29."""
    smile = render_smile()
    frames = [smile] * 15 + [render_masked_smile()] * 15 + [smile] * 30
    return scenes.write_video(tmp_path_factory.mktemp("mask") / "mask.mp4", frames)


@pytest.mark.parametrize("color", [(150, 200, 230), (245, 245, 245), (25, 25, 30), (215, 170, 150)])
@pytest.mark.parametrize("create_person", [create_smiling_person, create_neutral_person])
def test_mask_withholds_the_mouth_but_not_the_eyes(create_person, color):
    (face,) = analyze_frame(render_scene(add_occlusion(create_person(), "mouth", color))).faces
    assert "mouth_covered" in face.withheld
    assert EYE_AUS <= get_measured_aus(face) <= BROW_AUS | EYE_AUS


def test_top_k_does_not_replace_withheld_aus_with_absent_ones(tmp_path):
    person = add_occlusion(create_neutral_person(), "mouth", (9, 9, 9))
    image_path = scenes.write_image(tmp_path / "a.png", render_scene(person))
    (default_row,) = analyze_to_rows(image_path)
    (top_k_row,) = analyze_to_rows(image_path, "--top-k", 5)
    assert "mouth_covered" in top_k_row["withheld"]
    assert get_present_aus(top_k_row) == get_present_aus(default_row)


def test_sunglasses_withhold_the_eyes_but_not_the_mouth():
    person = add_occlusion(create_smiling_person(), "eyes", (15, 15, 15))
    (face,) = analyze_frame(render_scene(person)).faces
    assert face.withheld[0] == "eyes_covered"
    assert MOUTH_AUS <= get_measured_aus(face) <= MOUTH_AUS | BROW_AUS
    assert face.strength(12) > 0.5


@pytest.mark.parametrize(
    ("render_image", "reason", "expected_aus"),
    [
        (lambda: render_smile(y=452), "cut_off", BROW_AUS | EYE_AUS),
        (lambda: render_smile(x=25), "cut_off", set()),
        (lambda: render_smile(width=21, size=(64, 64)), "small", set()),
        (render_dark_smile, "dark", set()),
        (lambda: cv2.GaussianBlur(render_smile(), (0, 0), 5), "blurred", set()),
    ],
)
def test_each_reason_withholds_the_affected_aus(render_image, reason, expected_aus):
    (face,) = analyze_frame(render_image()).faces
    assert reason in face.withheld
    assert get_measured_aus(face) == expected_aus


@given(
    st.floats(60, 250),
    st.floats(-25, 25),  # the detectors miss a small, dark face with more roll
    st.floats(0.25, 1),
    st.sampled_from([create_smiling_person, create_neutral_person]),
)
def test_readable_face_is_never_withheld(width, roll, brightness, create_person):
    image = (brightness * render_scene(create_person(width=width, roll=roll))).astype(np.uint8)
    labels = {"mouth_covered", "eyes_covered", "cut_off", "small", "dark", "blurred"}
    assert labels.isdisjoint(analyze_frame(image).faces[0].withheld)


@pytest.mark.parametrize("model", ["default", "paper"])
def test_table_events_and_summary_omit_withheld_aus(masked_video, tmp_path, model):
    options = "--events", "--summary", "--top-k", 12, "--model", model
    run_wsau("analyze", masked_video, "-o", tmp_path / "a.csv", *options)
    rows = read_rows(tmp_path / "a.csv")
    withheld_frames = [int(row["frame"]) for row in rows if row["withheld"]]
    recovery_frame = withheld_frames[-1] + 1
    assert withheld_frames == list(range(15, recovery_frame))
    assert 30 <= recovery_frame <= 42
    for row in rows[15:30]:
        assert row["success"] == "1"
        assert row["withheld"] == "mouth_covered"
        assert row["AU12"] == ""
        assert row["AU12_present"] == ""
        assert row["AU01"]
        assert row["yaw"]
        top_aus = {int(name.removeprefix("AU")) for name in row["top5"].split()}
        assert top_aus <= BROW_AUS | EYE_AUS
        assert get_present_aus(row) <= BROW_AUS | EYE_AUS

    smiles = [row for row in read_rows(tmp_path / "a.events.csv") if row["au"] == "AU12"]
    intervals = [(int(row["onset_frame"]), int(row["offset_frame"])) for row in smiles]
    assert intervals == [(0, 15), (recovery_frame, 60)]

    measured_s = pd.read_csv(tmp_path / "a.summary.csv").groupby("au").measured_s.sum()
    assert measured_s["AU01"] == pytest.approx(2, abs=1e-3)
    assert measured_s["AU12"] == pytest.approx(2 - len(withheld_frames) / 30, abs=1e-3)


def test_openface_format_and_python_api_omit_withheld_aus(masked_video):
    rows = analyze_to_rows(masked_video, "--format", "openface")
    masked_row = rows[20]
    assert masked_row["success"] == "1"
    assert masked_row["AU12_r"] == ""
    assert masked_row["AU12_c"] == ""
    assert float(masked_row["confidence"]) < 0.75
    assert float(rows[0]["confidence"]) > 0.75
    table = pd.DataFrame(analyze_table(masked_video))
    assert np.isnan(table.AU12[20])
    assert table.AU12.isna().tolist() == table.withheld.notna().tolist()


def test_intermittent_occlusion_is_withheld_continuously():
    masked, unmasked = render_masked_smile(), render_smile()
    frames = [masked if index % 6 < 3 else unmasked for index in range(40)]
    faces = [face for result in track_scenes(frames) for face in result.faces]
    assert len(faces) == 40
    assert all("mouth_covered" in face.withheld for face in faces)


@given(st.lists(st.floats(-3, 1), min_size=2, max_size=60))
def test_positive_withholding_score_is_held_for_nine_frames(scores):
    filtered = [np.array(scores[0])]
    for score in scores[1:]:
        filtered.append(_apply_hysteresis(filtered[-1], np.array(score), 1 / 30))
    for index, score in enumerate(scores[1:], start=1):
        if score > 0:
            assert min(filtered[index : index + 9]) > 0
    assert (max(filtered) > 0) == (max(scores) > 0)


def test_baseline_does_not_adjust_an_occluded_region(tmp_path):
    masked_path = scenes.write_image(tmp_path / "masked.png", render_masked_smile())
    baseline_path = tmp_path / "baseline"
    result = run_wsau("calibrate", masked_path, "-o", baseline_path)
    assert "The mouth could not be read" in result.stderr
    assert load_baseline(baseline_path).occluded_regions == ("mouth",)
    smile_path = scenes.write_image(tmp_path / "smile.png", render_smile())
    (plain,) = analyze_to_rows(smile_path)
    (adjusted,) = analyze_to_rows(smile_path, "--baseline", baseline_path)
    assert adjusted["AU12"] == plain["AU12"]
    assert adjusted["AU01"] != plain["AU01"]


def test_calibration_rejects_an_unreadable_face(tmp_path):
    dark_path = scenes.write_image(tmp_path / "dark.png", render_dark_smile())
    result = run_wsau("calibrate", dark_path, "-o", tmp_path / "baseline", status=1)
    assert "dark.png: no baseline can be measured (too dark)" in result.stderr


def test_training_skips_an_unreadable_face(labelled_directory, tmp_path):
    scenes.write_image(labelled_directory / "Happy" / "dark.png", render_dark_smile())
    result = run_wsau("train", labelled_directory, "-o", tmp_path / "model")
    assert "dark.png: the face cannot be read (too dark)" in result.stderr
    assert load_model(tmp_path / "model").training["faces"] == 12


@pytest.mark.parametrize("method", ["anatomy", "paper"])
def test_training_ignores_occluded_regions(method):
    """Half of the happy examples have a neutral mouth, which is then marked as occluded."""
    examples = synthetic_examples.create_examples(people=30)
    happiness = examples.expression_fractions[:, examples.expressions.index("happiness")]
    occluded_rows = np.flatnonzero(happiness)[::2]
    neutral_rows = occluded_rows + 2
    examples.features.values[occluded_rows] = examples.features.values[neutral_rows]
    neutral_features = examples.features[examples.is_neutral]
    config = TrainingConfig(method, synthetic_examples.BASIC, (1, 2, 12, 25))

    def fit_and_score_neutral_au12():
        model = fit_model(examples, config)
        au_index = model.aus.index(12)
        return model.compute_scores(neutral_features)[:, au_index].mean() * model.scales[au_index]

    unmarked_score = fit_and_score_neutral_au12()
    examples.occluded_regions[occluded_rows, FACE_REGIONS.index("mouth")] = True
    assert fit_and_score_neutral_au12() < unmarked_score - 0.01


def test_au27_suppresses_au26_and_au43_suppresses_au7():
    model = load_model()
    scores = model.apply_thresholds(np.ones(len(model.aus)))
    assert {au for au, score in zip(model.aus, scores, strict=True) if score < 0} == {7, 26}
