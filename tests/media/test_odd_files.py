"""Irregular files from cameras, recorders and editors give the same results as regular ones."""

import shutil
from contextlib import closing
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import simplejpeg
from PIL import Image

from tests.support import scenes
from tests.support.commands import (
    analyze_to_rows,
    get_present_aus,
    get_strengths,
    read_rows,
    run_wsau,
    run_wsau_process,
)
from tests.support.videos import assert_same_face, read_frame_number
from wsau_app import Analyzer, analyze_table, analyze_video
from wsau_app.core.paths import SAMPLE_IMAGE
from wsau_app.media.image import read_image
from wsau_app.media.seeker import VideoSeeker
from wsau_app.media.video import read_video

TS_PACKET_BYTES = 188


def generate_bar_frames(start, stop):
    """Yield frames that encode their index as a bar's length, and compress to very few bytes."""
    for index in range(start, stop):
        frame = np.full((96, 400, 3), 30, np.uint8)
        frame[:32, : 4 * index] = 255
        yield frame


def concatenate_files(output_path, *paths):
    output_path.write_bytes(b"".join(path.read_bytes() for path in paths))
    return output_path


@pytest.mark.parametrize(("suffix", "codec"), [(".mpg", "mpeg2video"), (".ts", "libx264")])
@pytest.mark.parametrize("split", [3, 20, 61])
def test_concatenated_streams_have_continuous_times_and_no_damage(tmp_path, suffix, codec, split):
    first = scenes.write_video(tmp_path / f"a{suffix}", generate_bar_frames(0, split), codec)
    second = scenes.write_video(tmp_path / f"b{suffix}", generate_bar_frames(split, 80), codec)
    frames = list(read_video(concatenate_files(tmp_path / f"all{suffix}", first, second)))
    assert [read_frame_number(frame) for frame in frames] == list(range(80))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(80) / 30, abs=2e-3)


def test_transport_stream_with_packet_loss_is_reported_as_damaged(tmp_path):
    frames = (scenes.render_random_scene(scenes.create_smiling_person, seed) for seed in range(40))
    video = scenes.write_video(tmp_path / "a.ts", frames, sc_threshold="0")
    content = video.read_bytes()
    middle = len(content) // TS_PACKET_BYTES // 2 * TS_PACKET_BYTES
    video.write_bytes(content[:middle] + content[middle + 5 * TS_PACKET_BYTES :])
    assert "a.ts: the video is damaged" in run_wsau("analyze", video, "-o", "-", status=1).stderr


@pytest.mark.parametrize("stored_width", [640, 480])
def test_pixel_aspect_that_changes_midway_is_applied(tmp_path, smile_rgb, stored_width):
    display_width = round(stored_width * 4 / 3)
    squeezed = cv2.resize(smile_rgb, (stored_width, 480))
    first = scenes.write_video(tmp_path / "a.ts", [smile_rgb] * 12)
    second = scenes.write_video(tmp_path / "b.ts", [squeezed] * 12, aspect=Fraction(4, 3))
    video = concatenate_files(tmp_path / "c.ts", first, second)
    expected_widths = [640] * 12 + [display_width] * 12
    assert [frame.image.width for frame in read_video(video)] == expected_widths
    with closing(VideoSeeker(video)) as seeker:
        for index in (15, 11, 12, 0):
            assert seeker.read_frame(index).image.width == expected_widths[index]


@pytest.mark.parametrize("options", [{}, {"bf": "2"}])
@pytest.mark.parametrize("codec", ["mpeg1video", "mpeg2video"])
def test_seeking_is_exact_with_sparse_timestamps(tmp_path, codec, options):
    frames = generate_bar_frames(0, 100)
    video = scenes.write_video(tmp_path / "a.mpg", frames, codec, g="12", **options)
    for index in range(0, 100, 3):
        with closing(VideoSeeker(video)) as seeker:
            assert read_frame_number(seeker.read_frame(index)) == index


def test_second_video_stream_is_reported_and_can_be_selected(tmp_path):
    video = scenes.write_two_stream_video(tmp_path / "two.mkv")
    result = run_wsau("analyze", video, "-o", "-")
    assert "video stream 0 (320x240) was analysed, not 1 (640x480)" in result.stderr
    assert "two.mkv: no face was found" in result.stderr
    rows = analyze_to_rows(video, "--video-stream", 1)
    assert [12 in get_present_aus(row) for row in rows] == [True] * 5
    run_wsau("calibrate", video, "-o", tmp_path / "baseline", "--video-stream", 1)
    result = run_wsau("analyze", video, "-o", "-", "--video-stream", 2, status=1)
    assert "two.mkv: has no video stream 2" in result.stderr


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("is_grey", [False, True])
@pytest.mark.parametrize("bit_depth", [10, 12, 16])
def test_16_bit_image_with_a_hot_pixel_equals_the_8_bit_image(
    tmp_path, smile_rgb, suffix, is_grey, bit_depth
):
    samples_8 = cv2.cvtColor(smile_rgb, cv2.COLOR_RGB2GRAY if is_grey else cv2.COLOR_RGB2BGR)
    samples_16 = np.rint(samples_8 * ((2**bit_depth - 1) / 255)).astype(np.uint16)
    samples_8[0, 0] = 255
    samples_16[0, 0] = 65535
    path_8 = tmp_path / f"8{suffix}"
    path_16 = tmp_path / f"16{suffix}"
    cv2.imwrite(str(path_8), samples_8)
    cv2.imwrite(str(path_16), samples_16)
    assert np.array_equal(read_image(path_16).to_rgb(), read_image(path_8).to_rgb())


@pytest.mark.parametrize(
    ("format_8", "format_16", "stored_format"),
    [
        ("gray", "gray16le", "gray16le"),
        ("rgb24", "rgb48le", "gbrp16le"),
        ("yuv444p", "yuv444p16le", "yuv444p16le"),
    ],
)
@pytest.mark.parametrize("bit_depth", [10, 12, 16])
def test_16_bit_video_matches_the_8_bit_image(
    tmp_path, smile_rgb, format_8, format_16, stored_format, bit_depth
):
    frame_8 = av.VideoFrame.from_ndarray(smile_rgb, "rgb24").reformat(format=format_8)
    samples = frame_8.to_ndarray().astype(np.uint16) << (bit_depth - 8)
    if format_8 == "yuv444p":
        samples = np.moveaxis(samples, 0, -1).copy()
    samples.flat[0] = 65535
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 30, width=640, height=480, pix_fmt=stored_format)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(samples, format_16)))
        container.mux(stream.encode())
    reference = scenes.write_image(tmp_path / "a.png", frame_8.to_ndarray(format="rgb24"))
    assert_same_face(analyze_to_rows(tmp_path / "a.mkv")[0], analyze_to_rows(reference)[0])


def test_corrupt_frame_does_not_darken_later_frames_of_a_16_bit_video(tmp_path):
    frames = np.full((6, 48, 64), 183 << 2, np.uint16)
    frames[[0, 3], 0] = 65535
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 30, width=64, height=48, pix_fmt="gray16le")
        for samples in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(samples, "gray16le")))
        container.mux(stream.encode())
    medians = [np.median(frame.image.to_rgb()) for frame in read_video(tmp_path / "a.mkv")]
    assert medians[1:] == [183] * 5


@pytest.mark.parametrize("zeroed", [slice(15_000, -2), slice(15_000, 19_000), slice(15_000, None)])
def test_damaged_jpeg_is_reported_by_name_without_a_libjpeg_warning(tmp_path, zeroed, capfd):
    content = np.fromfile(SAMPLE_IMAGE, np.uint8)
    content[zeroed] = 0
    content.tofile(tmp_path / "a.jpg")
    result = run_wsau("analyze", tmp_path / "a.jpg", "-o", "-", status=1)
    assert "a.jpg: damaged image" in result.stderr
    assert "JPEG" not in capfd.readouterr().err


@pytest.mark.parametrize("header_padding", [0, 128])
def test_jpeg_with_padding_is_valid(tmp_path, capfd, header_padding):
    content = SAMPLE_IMAGE.read_bytes()
    padded = content[:-2].replace(b"\xff\xdb", bytes(header_padding) + b"\xff\xdb", 1)
    (tmp_path / "a.jpg").write_bytes(padded + bytes(12) + content[-2:] + b"trailer")
    strengths = get_strengths(analyze_to_rows(tmp_path / "a.jpg")[0])
    assert strengths == get_strengths(analyze_to_rows(SAMPLE_IMAGE)[0])
    assert "JPEG" not in capfd.readouterr().err


@pytest.mark.parametrize("orientation", range(1, 9))
def test_xmp_orientation_applies_to_both_jpeg_and_thumbnail(tmp_path, smile_rgb, orientation):
    xmp = f'<x:xmpmeta><rdf:Description tiff:Orientation="{orientation}"/></x:xmpmeta>'.encode()
    path = scenes.write_image(tmp_path / "a.jpg", smile_rgb, xmp=xmp)
    thumbnail = read_image(path, 640).to_rgb()
    assert np.array_equal(read_image(path).to_rgb(), thumbnail)
    assert thumbnail.shape[:2] == ((640, 480) if orientation > 4 else (480, 640))


def test_memory_error_is_reported_as_out_of_memory(monkeypatch):
    def raise_memory_error(*_, **__):
        raise MemoryError

    monkeypatch.setattr(simplejpeg, "decode_jpeg", raise_memory_error)
    result = run_wsau("analyze", SAMPLE_IMAGE, "-o", "-", status=1)
    assert "sample.jpg: there is not enough memory" in result.stderr


@pytest.fixture
def sequence_directory(tmp_path, smile_rgb):
    """18 numbered images, with 30 dropped frames after the twelfth."""
    directory = tmp_path / "study" / "p01"
    for frame_number in [*range(8, 20), *range(50, 56)]:
        scenes.write_image(directory / f"img{frame_number}.png", smile_rgb)
    return directory


def test_directory_of_numbered_images_is_one_video(sequence_directory, tmp_path):
    shutil.copytree(sequence_directory, sequence_directory.with_name("p02"))
    output_directory = tmp_path / "out"
    options = "--frame-rate", 20, "--events", "--elan", "--video"
    run_wsau("analyze", sequence_directory.parent, "-o", output_directory, *options)
    rows_around_gap = read_rows(output_directory / "p02.frames.csv")[11:13]
    assert [row["frame"] for row in rows_around_gap] == ["11", "12"]
    assert [row["time_s"] for row in rows_around_gap] == ["0.5500", "2.1000"]
    events = read_rows(output_directory / "p01.frames.events.csv")
    assert [row["offset_s"] for row in events if row["au"] == "AU12"] == ["0.6000", "2.4000"]
    assert len(list(read_video(output_directory / "p01.frames.annotated.mp4"))) == 18
    assert analyze_table(sequence_directory, Analyzer(frame_rate=10))["time_s"][1] == 0.1
    assert list(analyze_video(sequence_directory, Analyzer(frame_rate=10)))[1].time_s == 0.1


def test_unreadable_or_misnamed_sequence_image_is_reported(sequence_directory):
    command = "analyze", sequence_directory, "-o", "-", "--frame-rate", 20
    (sequence_directory / "img9.png").write_text("invalid")
    result = run_wsau(*command, status=1)
    assert "p01: 1 frame(s) could not be read, first img9.png" in result.stderr
    assert len(read_rows(result.stdout)) == 17
    shutil.copy(sequence_directory / "img8.png", sequence_directory / "other8.png")
    assert "p01: its images are not one numbered series" in run_wsau(*command, status=1).stderr


def test_inapplicable_option_is_never_silently_ignored(clip, tmp_path):
    result = run_wsau("analyze", clip, SAMPLE_IMAGE, "-o", tmp_path / "out", "--events")
    assert "events: made of videos only, so not of 1 picture(s)" in result.stderr
    options = "--video-stream", 1, "--points", "--format", "openface"
    result = run_wsau("analyze", SAMPLE_IMAGE, "-o", "-", *options)
    assert result.stderr.count("Note:") == 2
    run_wsau("analyze", clip, "-o", "-", "--frame-rate", 30, status=2)
    run_wsau("calibrate", SAMPLE_IMAGE, "-o", tmp_path / "baseline", "--end", 1, status=2)


def test_low_coverage_is_reported_and_gives_no_event_rate(tmp_path, smile_rgb):
    faceless_rgb = scenes.render_scene()
    scenes.write_video(tmp_path / "in" / "brief.mp4", [smile_rgb] * 4 + [faceless_rgb] * 30)
    scenes.write_image(tmp_path / "in" / "faceless.png", faceless_rgb)
    scenes.write_image(tmp_path / "in" / "dark.png", smile_rgb // 16)
    for _ in ("first run", "finished already"):
        result = run_wsau_process("analyze", tmp_path / "in", "-o", tmp_path / "out", "--summary")
        assert result.returncode == 0
        assert "brief.mp4: a face was found in only 4 of 34 frames" in result.stderr
        assert "faceless.png: no face was found" in result.stderr
        assert "dark.png: 100% of the AUs could not be read (too dark)" in result.stderr
    summary = read_rows(tmp_path / "out" / "brief.mp4.summary.csv")
    assert {row["measured_s"] for row in summary} == {"0.1333"}
    assert {row["events_per_minute"] for row in summary} == {""}


def test_32_bit_image_is_scaled_by_its_value_range(tmp_path, smile_rgb):
    Image.fromarray(smile_rgb[:, :, 1] / np.float32(255)).save(tmp_path / "a.tif")
    assert 12 in get_present_aus(analyze_to_rows(tmp_path / "a.tif")[0])
