"""The shipped model on real people. Skipped where the recordings are absent."""

import numpy as np
import pandas as pd
import pytest

from tests.support import scenes
from tests.support.commands import analyze_to_rows, get_present_aus, run_wsau
from tests.support.tracking import track_scenes
from wsau_app import analyze_frame, analyze_table, analyze_video, find_events
from wsau_app.media.video import read_video

UPPER_FACE_AUS = {1, 2, 4, 5}
LOWER_FACE_AUS = {10, 12, 15, 17, 20, 23, 24, 25, 26, 27}


@pytest.fixture
def video_directory(shared_data_directory):
    return shared_data_directory / "videos"


@pytest.fixture
def case_directory(shared_data_directory):
    return shared_data_directory.parent / "cases"


def list_neutral_portraits(data_directory, count):
    paths = sorted((data_directory / "london" / "neutral").iterdir())[:count]
    assert len(paths) == count
    return paths


def crop_rightmost_head(video, frame_index):
    frame = list(read_video(video))[frame_index]
    result = list(analyze_video(video))[frame_index]
    face = max(result.faces, key=lambda face: face.box[0])
    region = face.region._replace(size=3.1 * face["eye_span"])
    return region.crop(frame.image, scenes.HEAD_SIDE)


def detect_composite_aus(upper, lower):
    """The present AUs of a blend of the top half of `upper` and the bottom half of `lower`."""
    alpha = np.clip((np.arange(scenes.HEAD_SIDE) - 150) / 15, 0, 1)[:, None, None]
    face = analyze_frame((upper * (1 - alpha) + lower * alpha).astype(np.uint8)).faces[0]
    return {au for au, is_present in zip(face.aus, face.present, strict=True) if is_present}


def list_event_aus(video):
    return [event.au for event in find_events(analyze_video(video))]


def test_sustained_smile_stays_present(video_directory):
    rows = analyze_to_rows(video_directory / "smile.gif")
    assert len(rows) == 62
    assert all("AU12" in row["top5"] for row in rows)
    assert all(12 in get_present_aus(row) for row in rows[:60])  # it fades in the last two frames


@pytest.mark.parametrize(
    ("name", "face_count"), [("head_turn.gif", 1), ("two_faces_tilting.gif", 2)]
)
def test_head_rotation_causes_no_false_aus(video_directory, name, face_count):
    rows = analyze_to_rows(video_directory / name)
    assert {row["face_id"] for row in rows} == set(map(str, range(face_count)))
    # The man's lips are slightly parted (AU25) throughout.
    assert np.mean([len(get_present_aus(row) - {25}) for row in rows]) <= 0.3


def test_large_negative_yaw_is_flagged_as_unreliable(video_directory):
    rows = analyze_to_rows(video_directory / "head_turn.gif")
    assert float(rows[2]["yaw"]) < -40
    assert rows[2]["pose_reliable"] == "0"
    assert rows[9]["pose_reliable"] == "1"


@pytest.mark.parametrize(
    ("name", "frame_count", "face_count"),
    [
        ("small_face.mkv", 109, 1),
        ("group.mp4", 90, 2),
        ("hevc.mp4", 31, 2),
        ("no_frame_count.webm", 31, 2),
        ("wrong_frame_count.avi", 31, 2),
    ],
)
def test_small_faces_are_tracked_regardless_of_the_header(
    video_directory, name, frame_count, face_count
):
    rows = analyze_to_rows(video_directory / name)
    assert {int(row["frame"]) for row in rows if row["face_id"] == "0"} == set(range(frame_count))
    # The second face is only 35 pixels wide, and has motion blur as the camera pans.
    assert sum(int(row["face_id"]) == face_count - 1 for row in rows) >= 0.9 * frame_count
    assert int(rows[-1]["frame"]) == frame_count - 1


def test_bottles_are_not_detected_as_faces(video_directory):
    rows = analyze_to_rows(video_directory / "no_face.mp4")
    assert len(rows) == 1189
    assert {(row["success"], row["AU12"], row["face_id"]) for row in rows} == {("0", "", "")}


def test_rotated_video_is_upright_and_its_faceless_frames_have_rows(video_directory):
    rows = analyze_to_rows(video_directory / "rotated_outdoor.mp4")
    assert rows[-1]["frame"] == "510"
    assert rows[-1]["success"] == "0"
    assert abs(np.median([float(row["roll"]) for row in rows if row["roll"]])) < 15


@pytest.mark.parametrize(
    ("name", "cause"), [("corrupt.mp4", "damaged"), ("audio_only.mp4", "only audio")]
)
def test_unreadable_video_is_reported_and_writes_nothing(video_directory, tmp_path, name, cause):
    result = run_wsau("analyze", video_directory / name, "-o", tmp_path / "a.csv", status=1)
    assert cause in result.stderr
    assert not list(tmp_path.iterdir())


def test_similar_portraits_get_distinct_ids_across_cuts(shared_data_directory):
    heads = [scenes.crop_head(path) for path in list_neutral_portraits(shared_data_directory, 20)]
    results = track_scenes(scenes.render_scene({"head": head}) for head in heads for _ in range(8))
    assert [result.faces[0].face_id for result in results[7::8]] == list(range(20))


def test_smile_in_one_half_of_the_face_does_not_affect_the_other(shared_data_directory):
    lower_smile_aus = []
    upper_smile_aus = []
    for path in list_neutral_portraits(shared_data_directory, 30):
        neutral = scenes.crop_head(path)
        smile = scenes.crop_head(path.parents[1] / "happiness" / path.name)
        lower_smile_aus.append(detect_composite_aus(upper=neutral, lower=smile))
        upper_smile_aus.append(detect_composite_aus(upper=smile, lower=neutral))
    assert np.mean([12 in aus for aus in lower_smile_aus]) >= 0.7
    assert np.mean([len(aus & UPPER_FACE_AUS) for aus in lower_smile_aus]) <= 0.15
    assert np.mean([len(aus & LOWER_FACE_AUS) for aus in upper_smile_aus]) <= 0.2


def test_raised_brows_cause_no_lower_face_aus(video_directory):
    """The same man raises his brows in one clip, and is neutral on the right of the other."""
    raised = crop_rightmost_head(video_directory / "smile.gif", 0)
    neutral = crop_rightmost_head(video_directory / "two_faces_tilting.gif", 50)
    raised_aus = detect_composite_aus(upper=raised, lower=neutral)
    neutral_aus = detect_composite_aus(upper=neutral, lower=neutral)
    assert raised_aus >= {1, 2}
    assert raised_aus & LOWER_FACE_AUS <= neutral_aus | {25}


def test_closed_lip_smile_is_au12_without_au25(shared_data_directory):
    faces = [
        analyze_frame(path).faces[0]
        for path in (shared_data_directory / "london" / "happiness").iterdir()
    ]
    closed_lip_faces = [
        face for face in faces if face.points[47, 1] - face.points[44, 1] < face["eye_span"] / 80
    ]
    assert len(closed_lip_faces) >= 10
    assert np.mean([face.strength(25) >= 0.5 for face in closed_lip_faces]) <= 0.1
    assert np.mean([face.strength(12) >= 0.5 for face in closed_lip_faces]) >= 0.55


@pytest.mark.parametrize(
    ("name", "expected_withheld"),
    [
        ("mask_064", ["mouth_covered"]),
        ("half_out_092", ["cut_off"]),
        ("eyes_out_091", ["cut_off"]),
        ("mouth_out_001", ["cut_off"]),
        ("tiny_017", ["small"]),
        ("upside_down_091", []),
        ("upside_down_004", []),
    ],
)
def test_degraded_neutral_face_has_no_present_au(case_directory, name, expected_withheld):
    (face,) = analyze_frame(case_directory / f"{name}.jpg").faces
    assert face.withheld == expected_withheld
    assert not face.present.any()
    assert (abs(face.pose.roll) > 170) == ("upside" in name)


def test_horizontal_scaling_does_not_change_the_aus(case_directory):
    assert set(list_event_aus(case_directory / "clean.mp4")) == {6, 12}
    assert set(list_event_aus(case_directory / "squeezed.mp4")) == {6, 12}


def test_lowered_eyelids_are_not_eye_closure(case_directory):
    assert {43, 45}.isdisjoint(list_event_aus(case_directory / "glasses_blinks.mp4"))


def test_blinks_are_detected_without_au7(shared_data_directory):
    event_aus = [
        au for video in shared_data_directory.glob("speech/*.mpg") for au in list_event_aus(video)
    ]
    assert event_aus.count(45) >= 5
    assert 7 not in event_aus


def test_beards_dark_skin_and_open_mouths_are_not_occlusions(shared_data_directory):
    paths = list(shared_data_directory.glob("london/*/*"))
    assert len(paths) >= 100
    assert [path for path in paths if analyze_frame(path).faces[0].withheld] == []


def test_unilateral_smile_is_present_and_asymmetric(case_directory):
    (face,) = analyze_frame(case_directory / "one_sided_001.jpg").faces
    assert face.strength(12) >= 0.5
    assert np.ptp(face.sides(12)) >= 0.1


def test_speech_is_detected_and_a_silent_smile_is_not(
    shared_data_directory, video_directory, case_directory
):
    is_frame_correct = []
    for clip in pd.read_csv(shared_data_directory / "speech" / "speech.csv").itertuples():
        start_s, end_s = clip[-2:]
        table = pd.DataFrame(analyze_table(shared_data_directory / "speech" / clip.path))
        is_frame_correct.extend(table.speaking == table.time_s.between(start_s, end_s))
    assert np.mean(is_frame_correct) >= 0.9
    for video in (video_directory / "smile.gif", case_directory / "clean.mp4"):
        assert not analyze_table(video)["speaking"].any()
