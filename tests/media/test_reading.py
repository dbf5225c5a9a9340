"""Videos and images are read upright, complete and with exact times, or rejected with a cause."""

import socket
import struct
import zlib
from contextlib import closing

import av
import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from tests.support import scenes
from tests.support.commands import analyze_to_rows, get_present_aus, read_rows, run_wsau
from tests.support.videos import assert_same_face, read_frame_number
from wsau_app import BrokenVideoError, WsauError
from wsau_app.core.paths import SAMPLE_IMAGE
from wsau_app.media.image import read_image
from wsau_app.media.seeker import VideoSeeker
from wsau_app.media.video import read_video

X265_OPTIONS = {"x265-params": "log-level=none", "preset": "ultrafast", "crf": "16"}
VIDEO_FORMATS = [
    ("a.mp4", "libx264", {}),
    ("a.mov", "libx265", X265_OPTIONS),
    ("ten_bit.mkv", "libx265", {**X265_OPTIONS, "pix_fmt": "yuv420p10le"}),
    ("a.avi", "mpeg4", {}),
    ("xvid.avi", "mpeg4", {"bf": "2"}),
    ("open_gop.mkv", "libx264", {"x264-params": "open-gop=1"}),
    ("a.mpg", "mpeg2video", {"bf": "2"}),
    ("b_frames.avi", "libx264", {}),
    ("a.webm", "libvpx-vp9", {"deadline": "realtime", "cpu-used": "8"}),
    ("a.wmv", "wmv2", {}),
    ("a.ts", "libx264", {}),
    ("full_range.avi", "mjpeg", {"pix_fmt": "yuvj422p"}),
    ("grey.mkv", "ffv1", {"pix_fmt": "gray"}),
    ("a.gif", "gif", {"pix_fmt": "rgb8"}),
]


def generate_numbered_frames(frame_count):
    """Yield frames that encode their index as a bar's length, on noise that limits compression."""
    noise = np.random.default_rng(0).integers(0, 60, (96, 400, 3), np.uint8)
    for index in range(frame_count):
        frame = np.roll(noise, 7 * index, axis=1)
        frame[:32, : 4 * index] = 255
        yield frame


@pytest.fixture
def reference_row(smile_rgb, tmp_path):
    return analyze_to_rows(scenes.write_image(tmp_path / "reference.png", smile_rgb))[0]


@pytest.mark.parametrize(("name", "codec", "options"), VIDEO_FORMATS)
def test_every_format_gives_every_frame(tmp_path, smile_rgb, name, codec, options):
    rows = analyze_to_rows(scenes.write_video(tmp_path / name, [smile_rgb] * 6, codec, **options))
    assert [row["frame"] for row in rows] == list("012345")
    times = [float(row["time_s"]) for row in rows]
    tolerance_s = 0.02 if name.endswith(".gif") else 1e-3  # GIF stores hundredths of a second
    assert times == pytest.approx(np.arange(6) / 30, abs=tolerance_s)
    assert all(12 in get_present_aus(row) for row in rows)


@pytest.mark.parametrize(("name", "codec", "options"), VIDEO_FORMATS)
def test_seeking_returns_the_requested_frame(tmp_path, name, codec, options):
    frames = generate_numbered_frames(90)
    video = scenes.write_video(tmp_path / name, frames, codec, g="25", **options)
    times = [frame.time_s for frame in read_video(video)]
    with closing(VideoSeeker(video)) as seeker:
        assert seeker.times == pytest.approx(times, abs=1e-3)
        for index in [89, 0, 49, 50, 48, 24, 25, *np.random.default_rng(0).integers(0, 90, 12)]:
            assert read_frame_number(seeker.read_frame(int(index))) == index


def test_variable_frame_rate_preserves_timestamps(tmp_path):
    times_ms = (500 + np.random.default_rng(1).integers(10, 120, 80).cumsum()).tolist()
    frames = generate_numbered_frames(80)
    video = scenes.write_video(tmp_path / "phone.mp4", frames, times=times_ms, g="300")
    times_s = [float(row["time_s"]) for row in analyze_to_rows(video)]
    assert times_s == pytest.approx((np.array(times_ms) - times_ms[0]) / 1000, abs=1e-3)
    with closing(VideoSeeker(video)) as seeker:
        for index in (70, 3, 41):
            assert read_frame_number(seeker.read_frame(index)) == index


def test_image_and_video_of_the_same_scene_agree(tmp_path, smile_rgb, reference_row):
    rows = analyze_to_rows(scenes.write_video(tmp_path / "a.mp4", [smile_rgb] * 12))
    assert len(rows) == 12
    for row in rows:
        assert_same_face(row, reference_row)
        assert get_present_aus(row) == get_present_aus(reference_row)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation_tag_is_applied(tmp_path, smile_rgb, reference_row, degrees, mirrored):
    stored = np.rot90(smile_rgb[:, ::-1] if mirrored else smile_rgb, -degrees // 90)
    video = tmp_path / "a.mp4"
    scenes.write_video(video, [stored] * 2, rotation=degrees, mirrored=mirrored)
    assert_same_face(analyze_to_rows(video)[0], reference_row)


def test_non_square_pixels_are_stretched(tmp_path, smile_rgb, reference_row):
    squeezed = np.array(Image.fromarray(smile_rgb).resize((320, 480)))
    video = scenes.write_video(tmp_path / "a.mp4", [squeezed] * 2, aspect=2)
    assert_same_face(analyze_to_rows(video)[0], reference_row, tolerance=0.15)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize(("orientation", "quarter_turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_orientation_is_applied(
    tmp_path, smile_rgb, reference_row, suffix, orientation, quarter_turns
):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    options = {} if suffix == ".tif" else {"quality": 97}
    stored = np.rot90(smile_rgb, quarter_turns)
    path = scenes.write_image(tmp_path / f"a{suffix}", stored, exif=exif, **options)
    assert_same_face(analyze_to_rows(path)[0], reference_row)


def test_images_of_every_bit_depth_and_mode_are_read(tmp_path, smile_rgb):
    image = Image.fromarray(smile_rgb)
    grey = np.array(image.convert("L"), np.uint16)
    Image.fromarray(grey * 257).save(tmp_path / "16 bit.png")
    Image.fromarray(grey * 16).save(tmp_path / "12 bit.tiff")
    image.convert("RGBA").save(tmp_path / "alpha.png")
    image.quantize().save(tmp_path / "palette.png")
    image.convert("CMYK").save(tmp_path / "cmyk.JPG")
    pillow_heif.from_pillow(image).save(tmp_path / "phone.heic")
    rows = analyze_to_rows(tmp_path)
    assert len(rows) == 6
    for row in rows:
        assert 12 in get_present_aus(row)
        assert row["time_s"] == ""
        assert row["frame"] == "0"


def test_transparent_pixels_become_grey(tmp_path, smile_rgb):
    rgba = np.dstack([smile_rgb, np.zeros(smile_rgb.shape[:2], np.uint8)])
    rgb = read_image(scenes.write_image(tmp_path / "a.png", rgba)).to_rgb()
    assert np.unique(rgb).tolist() == [128]


def test_unusual_names_are_read_and_hidden_files_are_skipped(tmp_path, smile_rgb):
    directory = tmp_path / "café 表情"
    image_path = scenes.write_image(directory / "é 1.jpg", smile_rgb)
    video_path = directory / "100% #x.mp4"
    scenes.write_video(tmp_path / "plain.mp4", [smile_rgb]).rename(video_path)
    for name in ("._a.jpg", ".hidden/a.jpg", "__MACOSX/a.jpg", "Thumbs.db", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("invalid")
    (directory / "loop").symlink_to(tmp_path)
    sources = [row["source"] for row in analyze_to_rows(tmp_path)]
    assert sorted(sources) == [str(video_path), str(image_path)]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"muxer": {"movflags": "faststart"}}),
        ("a.mkv", "libx264", {}),
        ("a.avi", "mpeg4", {}),
        ("a.wmv", "wmv2", {}),
        ("a.gif", "gif", {"pix_fmt": "rgb8"}),
    ],
)
def test_truncated_video_is_reported_and_its_rows_are_written(tmp_path, name, codec, options):
    frames = generate_numbered_frames(90)
    video = scenes.write_video(tmp_path / name, frames, codec, g="10", **options)
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 6 // 10])
    result = run_wsau("analyze", video, "-o", tmp_path / "out.csv", status=1)
    assert f"{name}: the video is damaged or breaks off" in result.stderr
    assert 20 < len(read_rows(tmp_path / "out.csv")) < 80


def test_avi_truncated_between_two_frames_is_detected(tmp_path):
    video = scenes.write_video(tmp_path / "a.avi", generate_numbered_frames(40), "mpeg4")
    with av.open(str(video)) as container:
        offset = list(container.demux())[20].pos
    video.write_bytes(video.read_bytes()[: offset - 8])
    result = run_wsau("analyze", video, "-o", "-", status=1)
    assert "a.avi: the video is damaged or breaks off" in result.stderr
    assert len(read_rows(result.stdout)) == 20


@pytest.mark.parametrize(
    ("name", "codec"), [("a.wmv", "wmv2"), ("a.flv", "flv"), ("a.mkv", "libx264")]
)
def test_low_frame_rate_is_not_reported_as_truncation(tmp_path, name, codec):
    times_ms = list(range(0, 8000, 1000))
    video = scenes.write_video(tmp_path / name, generate_numbered_frames(8), codec, times_ms)
    assert len(analyze_to_rows(video)) == 8


def test_seeker_finds_the_frame_of_a_row_after_undecodable_frames(tmp_path):
    video = scenes.write_video(tmp_path / "a.mp4", generate_numbered_frames(90), g="10")
    with av.open(str(video)) as container:
        offsets = [packet.pos for packet in container.demux()][13:16]
    content = bytearray(video.read_bytes())
    for offset in offsets:
        content[offset : offset + 4] = b"\xff" * 4
    video.write_bytes(content)
    frames = []
    with pytest.raises(BrokenVideoError):
        frames.extend(read_video(video))
    assert read_frame_number(frames[60]) == 63
    with closing(VideoSeeker(video)) as seeker:
        index = seeker.find_index(60, frames[60].time_s)
        assert read_frame_number(seeker.read_frame(index)) == 63


@given(st.sampled_from([".tif", ".png", ".webp", ".jpg"]), st.integers(0, 2**32))
@settings(max_examples=200)
@pytest.mark.filterwarnings("ignore")
def test_damaged_tags_are_ignored_or_rejected(tmp_path, suffix, seed):
    random = np.random.default_rng(seed)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.Make] = "maker"
    exif[ExifTags.Base.XResolution] = 72.0
    path = scenes.write_image(tmp_path / f"a{suffix}", np.zeros((8, 8, 3), np.uint8), exif=exif)
    content = np.fromfile(path, np.uint8)
    content[random.integers(4, min(len(content), 160), 3)] = random.integers(0, 14, 3)
    content.tofile(path)
    try:
        assert read_image(path).width
    except WsauError as error:
        assert str(path) in str(error)


def test_invalid_files_are_reported_without_stopping_the_batch(tmp_path, clip):
    directory = tmp_path / "in"
    directory.mkdir()
    (directory / "truncated.mp4").write_bytes(clip.read_bytes()[:3000])
    (directory / "empty.mov").touch()
    (directory / "text.jpg").write_text("invalid")
    (directory / "half.jpg").write_bytes(SAMPLE_IMAGE.read_bytes()[:20_000])
    with av.open(str(directory / "audio.mp4"), "w") as container:
        stream = container.add_stream("aac", 8000)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        container.mux(stream.encode(silence) + stream.encode(None))
    inputs = directory, tmp_path / "missing.mp4", clip
    result = run_wsau("analyze", *inputs, "-o", tmp_path / "out", status=1)
    for message in (
        "truncated.mp4: not a video, or damaged",
        "empty.mov: not a video, or damaged",
        "text.jpg: not an image",
        "half.jpg: damaged image",
        "audio.mp4: has no video; it holds only audio",
        "missing.mp4: No such file",
    ):
        assert result.stderr.count(message) == 1
    output_names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert output_names == ["clip.mp4.csv", "clip.mp4.wsau.json"]


def test_playlist_opens_neither_a_host_nor_another_file(tmp_path, clip):
    (tmp_path / "other.mp4").write_bytes(clip.read_bytes())
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"
        (tmp_path / "stream.m3u8").write_text(playlist)
        for source in (tmp_path / "stream.m3u8", tmp_path / "list.mp4", url):
            assert run_wsau("analyze", source, "-o", "-", status=1).stdout == ""
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_oversized_image_is_rejected_from_its_header(tmp_path, smile_rgb):
    path = scenes.write_image(tmp_path / "oversized.png", smile_rgb)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", 15_000, 15_000)  # the IHDR chunk's width and height
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    result = run_wsau("analyze", path, "-o", "-", status=1)
    assert f"{path}: past the limit of 120 megapixels" in result.stderr


def test_pillow_size_limit_stays_enabled_for_the_host_program(tmp_path, smile_rgb):
    analyze_to_rows(scenes.write_image(tmp_path / "a.png", smile_rgb))
    with pytest.raises(Image.DecompressionBombError):
        Image.new("1", (1, 1)).crop((0, 0, 15_000, 15_000))


def test_oversized_video_is_rejected(tmp_path):
    video = scenes.write_video(tmp_path / "a.avi", [np.zeros((4800, 8000, 3), np.uint8)], "mpeg4")
    result = run_wsau("analyze", video, "-o", "-", status=1)
    assert "8000x4800 pixels is past the limit of 36 megapixels" in result.stderr
