"""The tables and companion files that `wsau analyze` writes."""

import hashlib
import json
import locale
import math
import tracemalloc

import av
import numpy as np
import pandas as pd
import pympi
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tests.support import scenes
from tests.support.commands import (
    analyze_to_rows,
    get_present_aus,
    get_strengths,
    read_rows,
    run_wsau,
    run_wsau_process,
)
from wsau_app import Analyzer, ExportOptions
from wsau_app.analysis import timing
from wsau_app.analysis.measures import registry
from wsau_app.analysis.measures.measure import ColumnSpec, Measure
from wsau_app.batch.executors import run_jobs
from wsau_app.batch.plan import create_plan
from wsau_app.core.paths import PRETRAINED_DIRECTORY, SAMPLE_IMAGE
from wsau_app.export.companions.drawing import Box, lay_out_panels
from wsau_app.recording import recording
from wsau_app.storage.csv_text import ColumnGroup

AUS = [1, 2, 4, 5, 6, 7, 9, 10, 12, 15, 17, 20, 23, 24, 25, 26, 27, 43]
OPENFACE_AUS = [1, 2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 17, 20, 23, 25, 26]
CLIP_FRAME_COUNT = 60
FACELESS_FRAMES = list(range(25, 35))


def test_column_order(clip):
    assert list(analyze_to_rows(clip)[0]) == [
        *("source", "frame", "time_s", "face_id", "success"),
        *("box_x", "box_y", "box_w", "box_h", "yaw", "pitch", "roll"),
        *(f"AU{au:02d}" for au in AUS),
        *(f"AU{au:02d}_present" for au in AUS),
        *("top5", "pose_reliable", "baseline"),
        *(f"AU{au}{suffix}" for suffix in ("", "_present") for au in (14, 16, 18)),
        *("withheld", "gaze_yaw", "gaze_pitch", "speaking"),
    ]


def test_frame_without_a_face_has_one_row_of_empty_cells(clip):
    rows = analyze_to_rows(clip, "--points")
    assert [int(row["frame"]) for row in rows] == list(range(CLIP_FRAME_COUNT))
    assert [index for index, row in enumerate(rows) if row["success"] == "0"] == FACELESS_FRAMES
    filled_columns = [name for name, cell in rows[30].items() if cell]
    assert filled_columns == ["source", "frame", "time_s", "success"]
    assert {row["face_id"] for row in rows} == {"0", ""}
    assert float(rows[0]["box_x"]) < float(rows[0]["x_19"]) < float(rows[0]["x_28"])


@pytest.mark.parametrize("model", ["default", "paper"])
def test_presence_and_top5_are_derived_from_strength(clip, model):
    rows = analyze_to_rows(clip, "--model", model)
    assert len(rows) == CLIP_FRAME_COUNT
    for row in rows[: FACELESS_FRAMES[0]]:
        strengths = {name: float(row[name]) for name in row if f"{name}_present" in row}
        expected_aus = {int(name[2:]) for name, strength in strengths.items() if strength >= 0.5}
        assert get_present_aus(row) == expected_aus
        top_strengths = [strengths[name] for name in row["top5"].split()]
        assert len(top_strengths) == 5
        assert top_strengths == sorted(strengths.values(), reverse=True)[:5]
        assert all(0 < strength < 1 for strength in get_strengths(row))
        if model == "paper":
            assert len(expected_aus) == 5


def test_top_k_marks_the_strongest_aus_as_present():
    (row,) = analyze_to_rows(SAMPLE_IMAGE, "--top-k", 2)
    first, second, *_ = (int(name[2:]) for name in row["top5"].split())
    assert get_present_aus(row) == {first, second}


def test_stdout_has_only_the_table_and_stderr_only_progress(clip):
    result = run_wsau_process("analyze", clip, "-o", "-")
    assert len(read_rows(result.stdout)) == CLIP_FRAME_COUNT
    prefixes = {line.partition(":")[0] for line in result.stderr.splitlines() if line.strip()}
    assert prefixes == {"Analysing"}


def test_decimal_separator_is_a_point_in_a_german_locale(clip):
    original_locale = locale.setlocale(locale.LC_ALL)
    try:
        locale.setlocale(locale.LC_ALL, "de_DE.UTF-8")
    except locale.Error:
        pytest.skip("needs the de_DE.UTF-8 locale")
    try:
        assert analyze_to_rows(clip)[3]["time_s"] == "0.1000"
    finally:
        locale.setlocale(locale.LC_ALL, original_locale)


def test_openface_columns_and_values(clip, tmp_path):
    run_wsau("analyze", clip, "-o", tmp_path / "a.csv", "--format", "openface")
    table = pd.read_csv(tmp_path / "a.csv")
    assert list(table) == [
        *("frame", "face_id", "timestamp", "confidence", "success"),
        *(f"pose_{kind}{axis}" for kind in "TR" for axis in "xyz"),
        *(f"{axis}_{index}" for axis in "xy" for index in range(68)),
        *(f"AU{au:02d}_r" for au in [*OPENFACE_AUS, 45]),
        *(f"AU{au:02d}_c" for au in [*OPENFACE_AUS, 28, 45]),
        *("gaze_angle_x", "gaze_angle_y"),
    ]
    assert table.frame.tolist() == list(range(1, CLIP_FRAME_COUNT + 1))
    assert table.AU28_c.isna().all()
    faces = table[table.success == 1]
    assert len(faces) == CLIP_FRAME_COUNT - len(FACELESS_FRAMES)
    assert faces.AU12_r.between(1, 5).all()
    for au in [*OPENFACE_AUS, 45]:
        assert ((faces[f"AU{au:02d}_r"] >= 1) == faces[f"AU{au:02d}_c"]).all(), au
    assert faces.pose_Tz.between(300, 700).all()

    native_row = analyze_to_rows(clip)[0]
    yaw, pitch, roll = (float(native_row[name]) for name in ("yaw", "pitch", "roll"))
    expected_angles = Rotation.from_euler("ZYX", [roll, -yaw, -pitch], degrees=True).as_euler("XYZ")
    actual_angles = table.loc[0, ["pose_Rx", "pose_Ry", "pose_Rz"]].tolist()
    assert actual_angles == pytest.approx(expected_angles, abs=0.003)


def test_openface_format_rejects_several_inputs_in_one_table(clip, tmp_path):
    arguments = clip, SAMPLE_IMAGE, "-o", tmp_path / "a.csv", "--format", "openface"
    assert "one input per table" in run_wsau("analyze", *arguments, status=2).stderr


def test_openface_output_directory_has_only_tables_visible(clip, tmp_path):
    command = "analyze", clip, SAMPLE_IMAGE, "-o", tmp_path, "--format", "openface"
    for extra_options in ([], [], ["--overwrite"]):  # export, resume, overwrite
        run_wsau(*command, *extra_options)
        visible_names = sorted(path.name for path in tmp_path.glob("[!.]*"))
        assert visible_names == ["clip.mp4.csv", "sample.jpg.csv"]
    assert (tmp_path / "sample.jpg.csv").read_text().startswith("face,confidence,pose_Tx,")
    assert "other options" in run_wsau("analyze", clip, "-o", tmp_path, status=2).stderr


def test_companion_files_and_sidecar(clip, tmp_path):
    companion_options = "--events", "--summary", "--elan", "--video"
    run_wsau("analyze", clip, "-o", tmp_path / "a.csv", *companion_options)
    smiles = [row for row in read_rows(tmp_path / "a.events.csv") if row["au"] == "AU12"]
    intervals = [(row["onset_frame"], row["offset_frame"]) for row in smiles]
    assert intervals == [("0", "25"), ("35", "60")]

    (summary,) = (row for row in read_rows(tmp_path / "a.summary.csv") if row["au"] == "AU12")
    assert float(summary["measured_s"]) == pytest.approx(50 / 30, abs=0.01)
    assert float(summary["share_of_time"]) == pytest.approx(1, abs=0.01)
    assert float(summary["events_per_minute"]) == pytest.approx(72, abs=0.01)

    elan = pympi.Elan.Eaf(str(tmp_path / "a.eaf"))
    tier = elan.get_annotation_data_for_tier("face 0 AU12 Lip corner puller")
    assert sorted(tier) == [(0, 833, "AU12"), (1167, 2000, "AU12")]
    assert elan.media_descriptors[0]["MEDIA_URL"] == clip.as_uri()

    unannotated_frames = []
    with av.open(str(tmp_path / "a.annotated.mp4")) as annotated, av.open(str(clip)) as original:
        frame_pairs = zip(annotated.decode(video=0), original.decode(video=0), strict=True)
        for index, (annotated_frame, original_frame) in enumerate(frame_pairs):
            difference = annotated_frame.to_ndarray().astype(int) - original_frame.to_ndarray()
            if (np.abs(difference) > 40).sum() < 500:
                unannotated_frames.append(index)
    assert unannotated_frames == FACELESS_FRAMES

    sidecar = json.loads((tmp_path / "a.wsau.json").read_text())
    model_hash = hashlib.sha256((PRETRAINED_DIRECTORY / "default.wsau").read_bytes()).hexdigest()
    assert sidecar["settings"]["model_sha256"] == model_hash
    assert sidecar["settings"]["elan"] is True
    assert sidecar["rows"] == CLIP_FRAME_COUNT


def test_video_without_a_face_has_a_summary_row(tmp_path):
    video = scenes.write_video(tmp_path / "wall.mp4", [scenes.render_scene()] * 3)
    run_wsau("analyze", video, "-o", tmp_path / "a.csv", "--summary")
    assert [row["measured_s"] for row in read_rows(tmp_path / "a.summary.csv")] == ["0"]


def test_formula_like_file_name_is_escaped_as_a_valid_path(clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "=1+1 <b>&.mp4").write_bytes(clip.read_bytes())
    run_wsau("analyze", "=1+1 <b>&.mp4", "-o", "a.csv", "--events", "--summary", "--elan")
    for name in ("a.csv", "a.events.csv", "a.summary.csv"):
        assert {row["source"] for row in read_rows(tmp_path / name)} == {"./=1+1 <b>&.mp4"}
    elan = pympi.Elan.Eaf("a.eaf")
    assert elan.get_tier_names()
    assert elan.media_descriptors[0]["RELATIVE_MEDIA_URL"] == "./=1+1 <b>&.mp4"


def test_elan_file_links_the_video_and_includes_its_lead_in(tmp_path):
    image = scenes.render_scene(scenes.create_smiling_person())
    with av.open(str(tmp_path / "delayed.mkv"), "w") as container:
        video_stream = container.add_stream("libx264", 30)
        audio_stream = container.add_stream("flac", 8000)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16_000), "i2"), "s16", "mono")
        silence.sample_rate = 8000
        silence.pts = 0
        container.mux(audio_stream.encode(silence) + audio_stream.encode(None))
        for pts in range(30, 45):  # the video stream starts 1 s after the audio stream
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts = pts
            container.mux(video_stream.encode(frame))
        container.mux(video_stream.encode(None))
    video = tmp_path / "My Study" / "José 100%25.mkv"
    video.parent.mkdir()
    (tmp_path / "delayed.mkv").rename(video)

    run_wsau("analyze", video, "-o", tmp_path / "a.csv", "--elan")
    elan = pympi.Elan.Eaf(str(tmp_path / "a.eaf"))
    ((onset_ms, offset_ms, _),) = elan.get_annotation_data_for_tier("face 0 AU12 Lip corner puller")
    assert (onset_ms, offset_ms) == pytest.approx((1000, 1500), abs=2)
    assert elan.media_descriptors[0]["RELATIVE_MEDIA_URL"] == "./My Study/José 100%25.mkv"
    assert elan.media_descriptors[0]["MEDIA_URL"].endswith(video.as_posix())


def test_new_measure_needs_only_a_class_and_its_registration(clip, monkeypatch):
    class Width(Measure):
        def declare_columns(self, model):
            yield ColumnSpec("width")

        def measure(self, face, model):
            yield face.mesh.box[2]

        def build_table_columns(self, recording, options):
            yield ColumnGroup(["width"], ".1f", recording["width"])

    monkeypatch.setattr(registry, "MEASURES", [Width(), *registry.MEASURES])
    for _ in ("measured", "cached"):
        rows = analyze_to_rows(clip)
        assert list(rows[0])[-1] == "width"
        assert [row["width"] for row in rows] == [row["box_w"] for row in rows]


def test_memory_use_is_constant_over_a_long_video(tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "_SEGMENT_FRAMES", 32)
    monkeypatch.setattr(recording, "_ROWS_PER_CHUNK", 32)
    monkeypatch.setattr("wsau_app.analysis.analyzer._ROWS_PER_CHUNK", 16)
    image = scenes.render_scene(scenes.create_smiling_person(), size=(256, 256))
    video = scenes.write_video(tmp_path / "long.mp4", [image] * 1200)
    analyzer = Analyzer()
    bytes_by_fraction = {}

    def record_memory(update):
        bytes_by_fraction[round(update.completed, 2)] = tracemalloc.get_traced_memory()[0]

    def find_min_bytes(start, end):
        return min(size for fraction, size in bytes_by_fraction.items() if start < fraction < end)

    for output_name in ("measured", "cached"):
        plan = create_plan([video], tmp_path / output_name, analyzer, ExportOptions(summary=True))
        tracemalloc.start()
        ((_, messages),) = run_jobs(plan.jobs, 1, progress=record_memory)
        tracemalloc.stop()
        assert not messages.problems
        growth_bytes = find_min_bytes(0.75, 0.95) - find_min_bytes(0.1, 0.3)
        assert growth_bytes < 300_000  # retaining the rows in between would take 600,000
        bytes_by_fraction.clear()


@given(
    st.integers(2, 3),
    st.sampled_from([(960, 720), (1280, 720), (1920, 1080)]),
    st.floats(0.25, 0.5),
)
def test_panels_in_a_grid_of_faces_are_nearest_their_face_and_overlap_no_other(
    grid_size, image_size, face_fraction
):
    cell_width = image_size[0] / grid_size
    cell_height = image_size[1] / grid_size
    side = face_fraction * cell_height
    faces = [
        Box((x + 0.5) * cell_width - side / 2, (y + 0.5) * cell_height - side / 2, side, side)
        for x, y in np.ndindex(grid_size, grid_size)
    ]
    panels = lay_out_panels(faces, *image_size)
    for face, panel in zip(faces, panels, strict=True):
        assert min(faces, key=lambda other: math.dist(other.centre, panel.centre)) is face
        other_boxes = [box for box in faces + panels if box is not face and box is not panel]
        assert not any(map(panel.compute_overlap_area, other_boxes))
