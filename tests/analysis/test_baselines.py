"""A saved baseline applies to its person, across recordings, and to no one else."""

import pytest

from tests.support import scenes
from tests.support.commands import analyze_to_rows, get_present_aus, get_strengths, run_wsau
from tests.support.paths import SAVED
from tests.support.scenes import create_neutral_person, create_smiling_person, render_scene
from wsau_app import Analyzer, Baseline, WsauError, analyze_frame, load_baseline, load_model


@pytest.fixture
def smile_path(tmp_path):
    return scenes.write_image(tmp_path / "smile.png", render_scene(create_smiling_person()))


@pytest.fixture
def baseline_path(smile_path, tmp_path):
    """The baseline of a smile, which has a large effect on the scores."""
    result = run_wsau("calibrate", smile_path, "-o", tmp_path / "anna")
    assert "This face shows" in result.stderr
    return tmp_path / "anna"


def test_baseline_applies_to_another_recording(baseline_path, clip):
    assert 12 in get_present_aus(analyze_to_rows(clip)[50])
    rows = analyze_to_rows(clip, "--baseline", baseline_path)
    face_rows = [row for row in rows if row["success"] == "1"]
    assert len(face_rows) == 50
    for row in face_rows:
        assert row["baseline"] == "1"
        assert not get_present_aus(row)


def test_baseline_applies_to_the_main_face_if_a_bystander_appears_first(baseline_path, tmp_path):
    bystander = create_neutral_person(x=100, width=70)
    frames = [render_scene(bystander)] * 8
    frames += [render_scene(bystander, create_smiling_person(x=420))] * 30
    video = scenes.write_video(tmp_path / "two.mp4", frames)
    options = "--baseline", baseline_path
    plain_rows = analyze_to_rows(video)
    assert {row["face_id"] for row in plain_rows} == {"0", "1"}
    for plain, adjusted in zip(plain_rows, analyze_to_rows(video, *options), strict=True):
        assert (plain == adjusted) == (plain["face_id"] == "0")

    rows = analyze_to_rows(video, *options, "--baseline-face", 0)
    assert {(row["face_id"], row["baseline"]) for row in rows} == {("0", "1"), ("1", "0")}
    result = run_wsau("analyze", video, "-o", "-", *options, "--baseline-face", 7, status=1)
    assert "has no face 7" in result.stderr


def test_closed_eyes_are_detected_with_a_baseline(baseline_path, tmp_path):
    image = render_scene({"head": scenes.paint_closed_eyes(scenes.get_smiling_head())})
    image_path = scenes.write_image(tmp_path / "closed.png", image)
    (row,) = analyze_to_rows(image_path, "--baseline", baseline_path)
    assert 43 in get_present_aus(row)


def test_calibration_uses_an_interval_of_a_video(tmp_path):
    frames = [render_scene(create_smiling_person())] * 30
    frames += [render_scene(create_neutral_person())] * 15
    video = scenes.write_video(tmp_path / "a.mp4", frames)
    result = run_wsau("calibrate", video, "-o", tmp_path / "b", "--start", 1.1)
    assert "of 12 frame" in result.stderr
    last_row = analyze_to_rows(video, "--baseline", tmp_path / "b", "--baseline-face", 1)[-1]
    assert last_row["baseline"] == "1"
    assert max(get_strengths(last_row)[:-1]) == pytest.approx(0.125, abs=0.07)


def test_calibration_fails_in_an_interval_without_a_face(clip, tmp_path):
    interval = "--start", 0.9, "--end", 1.1
    result = run_wsau("calibrate", clip, "-o", tmp_path / "b", *interval, status=1)
    assert "clip.mp4: no face found" in result.stderr


def test_misused_or_damaged_baseline_file_is_rejected(baseline_path, clip):
    result = run_wsau("analyze", clip, "-o", "-", "--model", baseline_path, status=1)
    assert "anna: this is a baseline, where a model is needed" in result.stderr
    baseline_path.write_bytes(baseline_path.read_bytes()[:-200])
    result = run_wsau("analyze", clip, "-o", "-", "--baseline", baseline_path, status=1)
    assert "anna: not a wsau baseline, or damaged" in result.stderr


def test_each_face_gets_a_separate_baseline(baseline_path, tmp_path):
    neutral_path = scenes.write_image(tmp_path / "ben.png", render_scene(create_neutral_person()))
    run_wsau("calibrate", neutral_path, "-o", tmp_path / "ben")
    image = render_scene(create_smiling_person(x=170, width=150), create_neutral_person(x=490))
    video = scenes.write_video(tmp_path / "pair.mp4", [image] * 3)
    anna_file, anna_face = ("--baseline", baseline_path), ("--baseline-face", 0)
    ben_file, ben_face = ("--baseline", tmp_path / "ben"), ("--baseline-face", 1)
    rows = analyze_to_rows(video, *anna_file, *anna_face, *ben_file, *ben_face)
    assert [row["baseline"] for row in rows] == ["1"] * 6
    assert rows[::2] == analyze_to_rows(video, *anna_file, *anna_face)[::2]
    assert rows[1::2] == analyze_to_rows(video, *ben_file, *ben_face)[1::2]

    for ambiguous_options in (
        (*anna_file, *anna_face, *ben_file),
        (*anna_file, *ben_file),
        (*anna_file, *anna_face, *anna_file, *anna_face),
        anna_face,
    ):
        run_wsau("analyze", video, "-o", "-", *ambiguous_options, status=2)


def test_baseline_for_a_face_missing_from_an_image_is_an_error(baseline_path, smile_path):
    options = "--baseline", baseline_path, "--baseline-face", 7
    result = run_wsau("analyze", smile_path, "-o", "-", *options, status=1)
    assert "smile.png: has no face 7" in result.stderr
    analyzer = Analyzer(baseline=load_baseline(baseline_path), baseline_face=7)
    with pytest.raises(WsauError, match="has no face 7"):
        analyze_frame(smile_path, analyzer)


def test_format_1_baseline_applies_its_feature_blocks_to_the_default_model(baseline_path):
    old_layout = load_baseline(SAVED / "version1.wsau-rest").features.layout
    assert "network/1" in load_model().layout.keys
    assert "network/1" not in old_layout.keys
    features = load_baseline(baseline_path).features.select_blocks(old_layout)
    image = render_scene(create_smiling_person())
    (plain,) = analyze_frame(image).faces
    (adjusted,) = analyze_frame(image, Analyzer(baseline=Baseline(features, 1))).faces
    assert adjusted.strength(12) < plain.strength(12) - 0.05
