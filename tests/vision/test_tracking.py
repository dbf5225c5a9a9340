"""Face detection, point normalization, and the stability of face ids."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import scenes
from tests.support.commands import analyze_to_rows, run_wsau
from tests.support.scenes import create_neutral_person, create_smiling_person, render_scene
from tests.support.tracking import track_scenes
from wsau_app import Analyzer, analyze_frame, find_events
from wsau_app.core.concurrency import create_thread_pool
from wsau_app.core.landmarks import AVERAGE_FACE, INDICES_IN_68, MIRROR_INDICES
from wsau_app.media.frame import Frame, PlanarImage
from wsau_app.vision.features.blocks import POINTS
from wsau_app.vision.features.compute import compute_features
from wsau_app.vision.geometry import normalize_2d_points
from wsau_app.vision.tracking.tracker import Tracker


def list_face_ids(results):
    return [[face.face_id for face in result.faces] for result in results]


def assert_one_id_per_person(results):
    """The smiling person and the neutral one are distinguished by AU12."""
    faces = [face for result in results for face in result.faces]
    smiling_ids = {face.face_id for face in faces if face.strength(12) > 0.6}
    neutral_ids = {face.face_id for face in faces if face.strength(12) <= 0.6}
    assert (smiling_ids, neutral_ids) in [({0}, {1}), ({1}, {0})]


def compute_normalized_points(rgb):
    face = Analyzer().find_image_faces(PlanarImage.from_rgb(rgb))[0]
    return compute_features(face).get_block(POINTS).reshape(-1, 2)


def compute_jitter(results):
    strengths = [result.faces[0].strengths for result in results]
    return np.abs(np.diff(strengths, axis=0)).mean()


@pytest.fixture(scope="module")
def reference_points():
    return compute_normalized_points(render_scene(create_smiling_person()))


@given(
    x=st.floats(200, 440), y=st.floats(180, 300), width=st.floats(90, 200), roll=st.floats(-30, 30)
)
def test_normalized_points_are_invariant_to_position_scale_and_roll(
    reference_points, x, y, width, roll
):
    person = create_smiling_person(x=x, y=y, width=width, roll=roll)
    points = compute_normalized_points(render_scene(person))
    errors = np.linalg.norm(points - reference_points, axis=1)
    assert errors.mean() < 0.025  # in distances between the outer eye corners


def test_the_49_points_match_the_average_face():
    points = compute_normalized_points(render_scene(create_neutral_person()))
    assert np.linalg.norm(points - AVERAGE_FACE, axis=1).max() < 0.2


def test_the_average_face_is_symmetric():
    assert np.allclose(AVERAGE_FACE[MIRROR_INDICES] * (-1, 1), AVERAGE_FACE)


@given(st.floats(-3, 3), st.floats(10, 900), st.floats(-500, 500))
def test_2d_landmarks_are_normalized_for_position_scale_and_roll(angle, scale, shift):
    points = np.zeros(68, complex)
    points[INDICES_IN_68] = AVERAGE_FACE @ (1, 1j) * scale * np.exp(1j * angle) + shift
    normalized_points = normalize_2d_points(np.c_[points.real, points.imag])
    assert normalized_points == pytest.approx(AVERAGE_FACE, abs=1e-6)


def test_roll_is_positive_clockwise_and_mirroring_negates_yaw_and_roll():
    tilted_image = render_scene(create_smiling_person(roll=20))
    upright = analyze_frame(render_scene(create_smiling_person())).faces[0].pose
    tilted = analyze_frame(tilted_image).faces[0].pose
    mirrored = analyze_frame(tilted_image[:, ::-1]).faces[0].pose
    assert tilted.roll - upright.roll == pytest.approx(20, abs=2)
    assert mirrored == pytest.approx((-tilted.yaw, tilted.pitch, -tilted.roll), abs=5)


@pytest.mark.parametrize("size", [(640, 480), (1280, 720), (1920, 1080), (3840, 2160)])
def test_a_42_pixel_face_is_detected_beside_a_large_one(size):
    image = render_scene(
        create_neutral_person(x=200, width=190),
        create_smiling_person(x=size[0] - 70, y=100, width=42),
        size=size,
    )
    for result in (analyze_frame(image), track_scenes([image])[0]):
        assert [face.box[2] for face in result.faces] == pytest.approx([190, 42], rel=0.15)


@pytest.mark.parametrize(("roll", "min_face_count"), [(90, 1), (180, 3), (-90, 1)])
def test_a_rotated_face_is_never_fitted_at_the_wrong_roll(roll, min_face_count):
    images = [
        render_scene(create_smiling_person(roll=roll, width=width)) for width in (90, 130, 200)
    ]
    faces = [face for image in images for face in analyze_frame(image).faces]
    assert min_face_count <= len(faces) <= len(images)
    roll_errors = [abs((face.pose.roll - roll + 180) % 360 - 180) for face in faces]
    assert max(roll_errors) < 15


def test_an_upside_down_video_has_one_track_with_the_correct_roll():
    results = track_scenes(
        render_scene(create_smiling_person(x=300 + index, roll=180)) for index in range(30)
    )
    assert list_face_ids(results) == [[0]] * 30
    assert all(abs(result.faces[0].pose.roll) > 165 for result in results)
    assert all(result.faces[0].strength(12) > 0.5 for result in results)


def test_smooth_colour_blobs_are_not_detected_as_faces():
    noise = np.random.default_rng(0).integers(90, 170, (18, 32, 3), np.uint8)
    background = cv2.resize(noise, (1280, 720), interpolation=cv2.INTER_CUBIC)
    results = track_scenes(np.roll(background, 2 * index, 1) for index in range(300))
    assert list_face_ids(results) == [[]] * 300


@pytest.mark.parametrize(("face_width", "image_side"), [(44, 48), (560, 600)])
def test_a_face_that_fills_the_image_is_detected(face_width, image_side):
    image = render_scene(create_smiling_person(width=face_width), size=(image_side, image_side))
    assert len(analyze_frame(image).faces) == 1


def test_max_faces_keeps_the_largest_face_even_if_it_enters_later():
    small_person = create_neutral_person(x=120, width=70)
    small_only = render_scene(small_person)
    small_and_large = render_scene(small_person, create_smiling_person(x=420))
    results = track_scenes([small_only] * 5 + [small_and_large] * 20, Analyzer(max_faces=1))
    face_ids = list_face_ids(results)
    assert [len(ids) for ids in face_ids] == [1] * 25
    assert face_ids[0] == [0]
    assert face_ids[-1] == [1]
    assert results[-1].faces[0].box[2] == pytest.approx(130, rel=0.15)


@pytest.mark.parametrize("entry_index", [3, 14, 20])
@pytest.mark.parametrize("width", [45, 120])
def test_an_entering_person_is_detected_within_half_a_second(entry_index, width):
    first_person = create_neutral_person(x=250)
    second_person = create_smiling_person(x=1050, y=250, width=width)
    before = render_scene(first_person, size=(1280, 720))
    after = render_scene(first_person, second_person, size=(1280, 720))
    face_ids = list_face_ids(track_scenes([before] * entry_index + [after] * 16))
    assert face_ids[:entry_index] == [[0]] * entry_index
    assert face_ids[-1] == [0, 1]


@pytest.mark.parametrize("speed", [6, 14])
@pytest.mark.parametrize("is_smiling_person_in_front", [False, True])
def test_ids_persist_when_two_people_cross(speed, is_smiling_person_in_front):
    def render_pair(x):
        people = [create_smiling_person(x=640 - x, y=230), create_neutral_person(x=x, y=250)]
        if is_smiling_person_in_front:
            people.reverse()
        return render_scene(*people)

    positions = [*range(110, 530, speed), *[530] * 15]
    results = track_scenes(map(render_pair, positions))
    assert_one_id_per_person(
        result for result, x in zip(results, positions, strict=True) if abs(x - 320) > 90
    )
    assert len(results[-1].faces) == 2


def test_ids_persist_after_an_absence_even_if_people_swap_positions():
    before = render_scene(create_neutral_person(x=150), create_smiling_person(x=490))
    after = render_scene(create_neutral_person(x=490), create_smiling_person(x=150))
    results = track_scenes([before] * 10 + [render_scene()] * 20 + [after] * 20)
    assert_one_id_per_person(results)
    assert len(results[-1].faces) == 2


@pytest.mark.parametrize("background_level", [150, 40])
def test_after_a_cut_a_new_person_gets_a_new_id_and_a_returning_one_keeps_theirs(background_level):
    first_shot = [render_scene(create_neutral_person())] * 10
    second_shot = [render_scene(create_smiling_person(), background_level=background_level)] * 10
    results = track_scenes(first_shot + second_shot + first_shot)
    assert list_face_ids(results) == [[0]] * 10 + [[1]] * 10 + [[0]] * 10


def test_strengths_are_stable_on_a_stationary_face():
    rng = np.random.default_rng(0)
    image = render_scene(create_smiling_person())
    frames = [(image + rng.normal(0, 4, image.shape)).clip(0, 255).astype("u1") for _ in range(40)]
    tracked_jitter = compute_jitter(track_scenes(frames))
    assert tracked_jitter < 0.005
    assert tracked_jitter < compute_jitter(map(analyze_frame, frames)) / 2


def test_smoothing_preserves_a_blink_of_three_frames():
    eyes_open = render_scene(create_smiling_person())
    eyes_closed = render_scene({"head": scenes.paint_closed_eyes(scenes.get_smiling_head())})
    results = track_scenes([eyes_open] * 10 + [eyes_closed] * 3 + [eyes_open] * 10)
    closed_indices = [result.index for result in results if result.faces[0].strength(43) >= 0.5]
    assert closed_indices == [10, 11, 12]
    assert not any(result.faces[0].strength(7) >= 0.5 for result in results[10:13])
    blinks = [event for event in find_events(results) if event.au in (43, 45)]
    assert [(blink.au, blink.onset_frame, blink.offset_frame) for blink in blinks] == [(45, 10, 13)]


def test_rows_do_not_depend_on_the_worker_count(tmp_path):
    def render_frame(index):
        people = [create_neutral_person(x=110 + 7 * index)]
        if index > 5:
            people.append(create_smiling_person(x=530 - 7 * index, y=220))
        return render_scene(*people, background_level=50 if index > 50 else 150)

    video_path = scenes.write_video(tmp_path / "crossing.mp4", map(render_frame, range(60)))
    expected_rows = analyze_to_rows(video_path, "--workers", 1, "--points")
    assert {row["face_id"] for row in expected_rows} >= {"0", "1"}
    for worker_count in (2, 7):
        run_wsau("clear-cache")
        assert analyze_to_rows(video_path, "--workers", worker_count, "--points") == expected_rows


def test_a_lost_face_leaves_no_queued_task():
    """With one worker, no other thread would run the task, and it keeps its frame in memory."""
    images = [render_scene(create_smiling_person())] * 8 + [render_scene()] * 8
    frames = [
        Frame(PlanarImage.from_rgb(rgb), index, index / 30) for index, rgb in enumerate(images)
    ]
    with create_thread_pool(1) as pool:
        face_counts = [len(faces) for _, faces in Tracker(pool).track_frames(frames)]
        assert face_counts == [1] * 8 + [0] * 8
        assert not pool._queued_tasks
