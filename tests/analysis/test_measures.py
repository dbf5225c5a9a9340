"""Sides, gaze, speech and expressions."""

from contextlib import closing

import av
import numpy as np
import pandas as pd
import pytest

from tests.support import scenes, synthetic_examples
from tests.support.commands import analyze_to_rows, read_rows, run_wsau
from tests.support.scenes import (
    add_occlusion,
    create_neutral_person,
    create_smiling_person,
    render_scene,
)
from wsau_app import ExportOptions, analyze_frame, analyze_table, analyze_video, find_events
from wsau_app.analysis import events
from wsau_app.analysis.measures.speech import AudioActivity
from wsau_app.core.paths import SAMPLE_IMAGE


def analyze_person(person):
    (face,) = analyze_frame(render_scene(person)).faces
    return face


def create_closed_eyes_person():
    return {"head": scenes.paint_closed_eyes(scenes.get_smiling_head())}


def create_winking_person():
    """The person's left eye, which is on the image's right, is closed."""
    head = scenes.get_smiling_head().copy()
    midline = scenes.HEAD_SIDE // 2
    head[:, midline:] = scenes.paint_closed_eyes(head)[:, midline:]
    return {"head": head}


def create_right_gazing_person(**placement):
    """The interior of each eye is shifted 3 pixels to the image's right."""
    head = scenes.get_smiling_head().copy()
    points = analyze_frame(head).faces[0].points.round().astype(int)
    for eye in (points[19:25], points[25:31]):
        left, top = eye.min(0)
        right, bottom = eye.max(0)
        head[top:bottom, left:right] = np.roll(head[top:bottom, left:right], 3, axis=1)
    return {"head": head, **placement}


def create_open_mouth_head(gap_pixels):
    head = scenes.get_neutral_head().copy()
    points = analyze_frame(head).faces[0].points.round().astype(int)
    left, right = points[[31, 37], 0]
    lip_y = points[44, 1]
    head[lip_y + gap_pixels :] = head[lip_y : len(head) - gap_pixels].copy()
    head[lip_y : lip_y + gap_pixels, left + 3 : right - 3] = (45, 15, 20)
    return head


def write_conversation_video(path, loud_interval_s=None):
    """The left face moves its lips from 1 s to 2 s. Without `loud_interval_s` there is no audio."""
    heads = [create_open_mouth_head(gap_pixels) for gap_pixels in (0, 5, 9, 9, 5, 0)]
    listener = create_smiling_person(x=470, width=120)
    with av.open(str(path), "w") as container:
        video = container.add_stream("libx264", 30, {"crf": "18"}, width=640, height=360)
        if loud_interval_s:
            audio = container.add_stream("pcm_s16le", 16_000, layout="mono")
        for index in range(90):
            head = heads[index % 6] if 30 <= index < 60 else heads[0]
            rgb = render_scene({"head": head, "x": 170}, listener, size=(640, 360))
            container.mux(video.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
        container.mux(video.encode(None))
        if loud_interval_s:
            start_s, end_s = loud_interval_s
            for sample_index in range(0, 48_000, 400):
                amplitude = 3000 if start_s <= sample_index / 16_000 < end_s else 20
                samples = np.random.default_rng(sample_index).normal(0, amplitude, (1, 400))
                frame = av.AudioFrame.from_ndarray(samples.astype("i2"), layout="mono")
                frame.sample_rate = 16_000
                frame.pts = sample_index
                container.mux(audio.encode(frame))
    return path


def test_wink_is_on_the_persons_left_and_mirroring_swaps_sides():
    image = render_scene(create_winking_person())
    (face,) = analyze_frame(image).faces
    (mirrored,) = analyze_frame(image[:, ::-1]).faces
    left, right = face.sides(43)
    assert left > 0.5
    assert right < 0.3
    assert face.strength(43) > 0.5
    assert mirrored.sides(43) == pytest.approx((right, left), abs=0.03)


def test_wink_is_not_a_blink(tmp_path):
    open_eyes = create_smiling_person()
    people = [open_eyes, create_winking_person(), open_eyes, create_closed_eyes_person(), open_eyes]
    frames = [render_scene(person) for person in people for _ in range(8)]
    video = scenes.write_video(tmp_path / "a.mp4", frames)
    eye_events = [event for event in find_events(analyze_video(video)) if event.au > 40]
    assert [(event.au, event.onset_frame) for event in eye_events] == [(43, 8), (45, 24)]
    table = analyze_table(video, options=ExportOptions("openface"))
    assert table["AU45_c"][[12, 28]].tolist() == [0, 1]


def test_side_and_expression_columns_are_optional():
    (default_row,) = analyze_to_rows(SAMPLE_IMAGE)
    (row,) = analyze_to_rows(SAMPLE_IMAGE, "--sides", "--expressions")
    assert list(default_row)[-3:] == ["gaze_yaw", "gaze_pitch", "speaking"]
    added_columns = list(row)[len(default_row) :]
    assert added_columns[:3] == ["AU01_left", "AU01_right", "AU02_left"]
    assert len(added_columns) == 22 + 8
    assert row["speaking"] == ""
    assert row["expression"] == "happiness"
    assert sum(float(row[name]) for name in added_columns[-7:]) == pytest.approx(1, abs=1e-3)


def test_neutral_face_has_the_neutral_expression():
    face = analyze_person(create_neutral_person())
    assert face.expression == "neutral"
    assert face.expressions["neutral"] > 0.5
    assert face.expressions["happiness"] < 0.05


def test_masked_face_has_gaze_but_no_expression():
    face = analyze_person(add_occlusion(create_smiling_person(), "mouth"))
    assert face.expression is None
    assert face.expressions == {}
    assert np.isfinite(face.gaze).all()
    assert np.isnan(face.sides(12)).all()


def test_gaze_is_nan_if_the_eyes_are_closed_or_occluded():
    occluded = add_occlusion(create_smiling_person(), "eyes", (15, 15, 15))
    assert np.isnan(analyze_person(create_closed_eyes_person()).gaze).all()
    assert np.isnan(analyze_person(occluded).gaze).all()


def test_gaze_follows_the_irises_in_image_coordinates(tmp_path):
    frontal_yaw, frontal_pitch = analyze_person(create_smiling_person()).gaze
    shifted_yaw, _ = analyze_person(create_right_gazing_person()).gaze
    inverted_yaw, _ = analyze_person(create_right_gazing_person(roll=180)).gaze
    assert abs(frontal_yaw) < 8
    assert abs(frontal_pitch) < 8
    assert shifted_yaw > frontal_yaw + 3
    assert inverted_yaw == pytest.approx(-shifted_yaw, abs=2.5)
    image_path = scenes.write_image(tmp_path / "a.png", render_scene(create_right_gazing_person()))
    (row,) = analyze_to_rows(image_path, "--format", "openface")
    assert np.degrees(float(row["gaze_angle_x"])) == pytest.approx(shifted_yaw, abs=2)


@pytest.mark.parametrize(
    ("loud_interval_s", "is_speech_expected"),
    [(None, True), ((1, 2), True), ((0, 0), True), ((2.6, 3), False)],
)
def test_speech_needs_lip_movement_and_no_silence(tmp_path, loud_interval_s, is_speech_expected):
    video = write_conversation_video(tmp_path / "a.mkv", loud_interval_s)
    table = pd.DataFrame(analyze_table(video))
    speaker = table[table.box_x < 300]
    listener = table[table.box_x > 300]
    assert len(speaker) == 90
    assert set(listener.speaking) == {0}
    assert set(speaker.speaking[speaker.time_s.between(1.2, 1.8)]) == {is_speech_expected}
    assert set(speaker.speaking[~speaker.time_s.between(0.7, 2.3)]) == {0}


@pytest.mark.parametrize(("codec", "layout"), [("aac", "7.1"), ("libopus", "stereo")])
def test_audio_times_are_relative_to_the_first_video_frame(tmp_path, codec, layout):
    """The audio starts 1 s before the video, and is loud from 2 s to 3 s of its own time."""
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        video = container.add_stream("libx264", 30, width=64, height=64)
        audio = container.add_stream(codec, 48_000, layout=layout)
        for pts in range(30, 120):
            frame = av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))
            frame.pts = pts
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
        for start_s, amplitude in enumerate((20, 20, 3000, 20)):
            shape = 1, 48_000 * audio.cctx.layout.nb_channels
            samples = np.random.default_rng(start_s).normal(0, amplitude, shape).astype("i2")
            frame = av.AudioFrame.from_ndarray(samples, layout=layout)
            frame.sample_rate = 48_000
            frame.pts = 48_000 * start_s
            container.mux(audio.encode(frame))
        container.mux(audio.encode(None))
    with closing(AudioActivity(tmp_path / "a.mkv", None)) as activity:
        assert activity.detect_activity(np.array([0.5, 1.5, 2.5])).tolist() == [0, 1, 0]


def test_speech_is_an_event_and_is_excluded_from_not_speaking_statistics(tmp_path):
    video = write_conversation_video(tmp_path / "a.mkv")
    run_wsau("analyze", video, "-o", tmp_path / "a.csv", "--events", "--summary")
    (speech,) = (row for row in read_rows(tmp_path / "a.events.csv") if row["name"] == "Speech")
    duration_s = float(speech["offset_s"]) - float(speech["onset_s"])
    summary = pd.read_csv(tmp_path / "a.summary.csv").set_index(["face_id", "au"])
    au25 = summary.loc[int(speech["face_id"]), "AU25"]
    assert au25.measured_s - au25.measured_s_not_speaking == pytest.approx(duration_s, abs=1e-3)
    assert au25.share_of_time > 0.1
    assert au25.share_of_time_not_speaking < 0.1


def test_one_frame_pause_does_not_end_speech():
    recording = synthetic_examples.create_scored_recording("." * 12)
    speaking = np.array([0, 1, 1, 1, 0, 1, 1, 0, 0, 0, 0, 0], "f4")
    (event,) = events.find_events([recording.with_columns(speaking=speaking)])
    assert event.au == 50
    assert (event.onset_frame, event.offset_frame) == (1, 7)
    assert event.peak_strength == pytest.approx(1, abs=1e-5)
