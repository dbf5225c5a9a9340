"""The cache measures each file once, identifies it by content, and never causes a failure."""

import json
import os
import shutil
import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import scenes
from tests.support.commands import analyze_to_rows, get_present_aus, read_rows, run_wsau
from wsau_app import analyze_video, run_study
from wsau_app.analysis import analyzer
from wsau_app.core.paths import SAMPLE_IMAGE, get_cache_directory
from wsau_app.core.versions import get_library_versions
from wsau_app.media import sources
from wsau_app.recording import recording
from wsau_app.storage import cache


@pytest.fixture
def decoded_names(monkeypatch):
    """The names of the files that the analyzer decoded, in order."""
    names = []
    read_frames = analyzer.read_frames
    read_image = analyzer.read_image

    def spy_on_frames(source, max_threads):
        names.append(source.path.name)
        return read_frames(source, max_threads)

    def spy_on_image(path):
        names.append(path.name)
        return read_image(path)

    monkeypatch.setattr(analyzer, "read_frames", spy_on_frames)
    monkeypatch.setattr(analyzer, "read_image", spy_on_image)
    return names


def list_cache_entries():
    return list(get_cache_directory().rglob("*.wsau-cache"))


def list_cache_files():
    return [path for path in get_cache_directory().rglob("*") if path.is_file()]


def test_only_options_that_affect_measurement_miss_the_cache(clip, tmp_path, decoded_names):
    baseline_options = "--baseline", tmp_path / "baseline", "--points"
    run_wsau("calibrate", SAMPLE_IMAGE, "-o", tmp_path / "baseline")
    rows = analyze_to_rows(clip, SAMPLE_IMAGE)
    assert analyze_to_rows(clip, SAMPLE_IMAGE) == rows
    copy = shutil.copy(clip, tmp_path / "copy.mp4")
    assert analyze_to_rows(copy)[7] == rows[7] | {"source": str(copy)}
    baseline_rows = analyze_to_rows(clip, SAMPLE_IMAGE, *baseline_options)
    assert 12 in get_present_aus(rows[0])
    assert 12 not in get_present_aus(baseline_rows[0])
    analyze_to_rows(clip, "--format", "openface", "--top-k", 2)
    assert decoded_names == ["clip.mp4", "sample.jpg"]

    analyze_to_rows(clip, "--model", "paper")
    analyze_to_rows(clip, "--max-faces", 1)
    run_wsau("clear-cache")
    assert not list_cache_files()
    assert analyze_to_rows(clip, SAMPLE_IMAGE, *baseline_options) == baseline_rows
    assert decoded_names.count("clip.mp4") == 4


@pytest.mark.parametrize(("table_name", "table_count"), [("", 2), ("all.csv", 1)])
def test_companions_are_added_to_a_finished_batch(
    clip, tmp_path, decoded_names, table_name, table_count
):
    inputs = clip, SAMPLE_IMAGE
    extended_directory = tmp_path / "two runs"
    reference_directory = tmp_path / "one run"
    run_wsau("analyze", *inputs, "-o", extended_directory / table_name, "--elan")
    (elan_path,) = extended_directory.glob("*.eaf")
    elan_path.write_text("edited")
    mtimes = {path: path.stat().st_mtime_ns for path in extended_directory.glob("*.csv")}
    assert len(mtimes) == table_count

    for directory in (extended_directory, reference_directory):
        output = directory / table_name
        run_wsau("analyze", *inputs, "-o", output, "--events", "--summary", "--elan")
    assert decoded_names == ["clip.mp4", "sample.jpg"]
    assert elan_path.read_text() == "edited"
    assert {path: path.stat().st_mtime_ns for path in mtimes} == mtimes
    assert sorted(os.listdir(extended_directory)) == sorted(os.listdir(reference_directory))
    reference_tables = list(reference_directory.glob("*.csv"))
    assert len(reference_tables) == table_count + 2
    for path in reference_tables:
        assert (extended_directory / path.name).read_text() == path.read_text()
    sidecar = json.loads(elan_path.with_suffix(".wsau.json").read_text())
    assert len(sidecar["files"]) == 5
    assert sidecar["settings"]["summary"] is True


def test_only_the_missing_companion_is_recreated(clip, tmp_path):
    inputs = [shutil.copy(clip, tmp_path / name) for name in ("a.mp4", "b.mp4")]
    run_wsau("analyze", *inputs, "-o", tmp_path / "t.csv", "--elan")
    (tmp_path / "t.a.mp4.eaf").unlink()
    (tmp_path / "t.b.mp4.eaf").write_text("edited")
    run_wsau("analyze", *inputs, "-o", tmp_path / "t.csv", "--elan")
    assert "AU12" in (tmp_path / "t.a.mp4.eaf").read_text()
    assert (tmp_path / "t.b.mp4.eaf").read_text() == "edited"


def test_added_companion_uses_the_source_label_of_the_table(clip, tmp_path, monkeypatch):
    run_wsau("analyze", clip, "-o", tmp_path)
    monkeypatch.chdir(clip.parent)
    run_wsau("clear-cache")
    run_wsau("analyze", clip.name, "-o", tmp_path, "--summary")
    assert read_rows(tmp_path / "clip.mp4.summary.csv")[0]["source"] == str(clip)


@pytest.mark.parametrize("min_bytes", [0, 1e9])
def test_changed_content_with_the_same_size_and_mtime_is_detected(tmp_path, monkeypatch, min_bytes):
    monkeypatch.setattr(sources, "_HASH_CACHE_MIN_BYTES", min_bytes)
    path = tmp_path / "a.bmp"
    scenes.write_image(path, scenes.render_scene(scenes.create_smiling_person()))
    run_wsau("analyze", path, "-o", tmp_path / "out")
    original_status = path.stat()
    scenes.write_image(path, scenes.render_scene(scenes.create_neutral_person()))
    os.utime(path, ns=(original_status.st_atime_ns, original_status.st_mtime_ns))
    assert path.stat().st_size == original_status.st_size
    assert "other input files" in run_wsau("analyze", path, "-o", tmp_path / "out", status=1).stderr
    (row,) = analyze_to_rows(path)
    assert row["success"] == "1"
    assert 12 not in get_present_aus(row)


def test_truncated_video_is_not_cached(tmp_path, decoded_names):
    """The read error may have been transient."""
    frames = [scenes.render_random_scene(scenes.create_smiling_person, seed) for seed in range(30)]
    video = scenes.write_video(tmp_path / "a.avi", frames, "mpeg4")
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    for path in (video, shutil.copy(video, tmp_path / "b.avi")):
        result = run_wsau("analyze", path, "-o", "-", status=1)
        assert f"{path}: the video is damaged" in result.stderr
    assert decoded_names == ["a.avi", "b.avi"]


def test_cached_chunks_do_not_split_a_frame(tmp_path, monkeypatch):
    people = scenes.create_smiling_person(x=170), scenes.create_neutral_person(x=490)
    video = scenes.write_video(tmp_path / "a.mp4", [scenes.render_scene(*people)] * 9)
    analyze_to_rows(video)
    monkeypatch.setattr(recording, "_ROWS_PER_CHUNK", 3)
    assert [len(frame.faces) for frame in analyze_video(video)] == [2] * 9


@given(st.integers(0, 10**6), st.booleans())
def test_damaged_entry_is_measured_again(position, truncate):
    expected = analyze_to_rows(SAMPLE_IMAGE)
    (entry,) = list_cache_entries()
    content = bytearray(entry.read_bytes())
    offset = position % len(content)
    if truncate:
        del content[offset:]
    else:
        content[offset] ^= 255
    entry.write_bytes(content)
    assert analyze_to_rows(SAMPLE_IMAGE) == expected
    assert entry.read_bytes() != content


def test_unwritable_cache_causes_no_failure(clip, tmp_path, monkeypatch):
    expected = analyze_to_rows(clip)
    (tmp_path / "file").touch()
    monkeypatch.setenv("WSAU_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert analyze_to_rows(clip) == expected
    monkeypatch.setenv("WSAU_CACHE_DIR", str(tmp_path / "full"))
    monkeypatch.setattr(cache, "_RESERVED_DISK_BYTES", np.inf)
    assert analyze_to_rows(clip) == expected
    assert not list_cache_files()


def test_least_recently_used_entries_are_evicted_at_the_limit(tmp_path, monkeypatch, decoded_names):
    monkeypatch.setenv("WSAU_CACHE_LIMIT_MB", "0.005")
    paths = [tmp_path / f"{seed}.png" for seed in range(12)]
    for seed, path in enumerate(paths):
        scenes.write_image(path, scenes.render_random_scene(scenes.create_smiling_person, seed))
        analyze_to_rows(path)
        analyze_to_rows(paths[0])
        assert sum(entry.stat().st_size for entry in list_cache_entries()) <= 5000
    assert 1 < len(list_cache_entries()) < 12
    assert decoded_names == [path.name for path in paths]


def write_user_files():
    """Old and large enough to be evicted first, some with names like those of cache entries."""
    names = [
        "recordings/interview.mp4",
        "recordings/old/take.part",
        f"recordings/{'a' * 64}.zip",
        f"recordings/{'a' * 64}.sha256",
        "faces/anna.jpg",
        "faces/features.sqlite",
        "wsau-cache/notes.txt",
        "wsau-cache/notes.wsau-cache",
    ]
    paths = [get_cache_directory() / name for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(20_000))
        os.utime(path, (0, 0))
    return paths


def test_eviction_and_clearing_delete_no_user_file(labelled_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("WSAU_CACHE_LIMIT_MB", "0.01")
    user_files = write_user_files()
    analyze_to_rows(labelled_directory)
    run_wsau("train", labelled_directory, "-o", tmp_path / "model")
    assert len(list_cache_entries()) > 1
    run_wsau("clear-cache")
    assert set(list_cache_files()) == set(user_files)


@pytest.mark.parametrize("command", [["clear-cache"], ["analyze", SAMPLE_IMAGE, "-o", "-"]])
def test_entries_of_release_0_2_are_deleted(command):
    recordings = get_cache_directory() / "recordings"
    faces = get_cache_directory() / "faces"
    recordings.mkdir(parents=True)
    faces.mkdir()
    (recordings / "interview.mp4").touch()
    (recordings / f"{'1' * 64}.sha256").write_bytes(bytes(32))
    (recordings / f"{'2' * 64}.{'3' * 8}.part").touch()
    np.savez(recordings / "series", facts=b"{}")
    (recordings / "series.npz").rename(recordings / f"{'4' * 64}.zip")
    with zipfile.ZipFile(recordings / f"{'5' * 64}.zip", "w") as archive:
        archive.writestr("rows", b"")
        archive.writestr("annotations", b"[]")
    with closing(sqlite3.connect(faces / "features.sqlite")) as database:
        database.execute(
            "CREATE TABLE IF NOT EXISTS picture (key BLOB PRIMARY KEY, faces, features)"
        )
    run_wsau(*command)
    assert os.listdir(recordings) == ["interview.mp4"]
    assert not faces.exists()


def test_limit_of_zero_caches_nothing(clip, labelled_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("WSAU_CACHE_LIMIT_MB", "0")
    monkeypatch.setattr(sources, "_HASH_CACHE_MIN_BYTES", 0)
    (tmp_path / "study.csv").write_text(f"path,participant\n{clip},A\n")
    run_wsau("train", labelled_directory, "-o", tmp_path / "model")
    run_study(tmp_path / "study.csv")
    assert not get_cache_directory().exists()


def test_study_caches_no_name_or_path(tmp_path):
    video = scenes.write_two_stream_video(tmp_path / "Zelda.mkv")  # its note names the file
    frames = [scenes.render_random_scene(scenes.create_smiling_person, 0)] * 20
    scenes.write_video(tmp_path / "Zelda.mp4", frames)
    run_wsau("calibrate", SAMPLE_IMAGE, "-o", tmp_path / "Zelda.wsau-rest")
    rows = [f"Zelda{suffix},Zelda,Zelda.wsau-rest" for suffix in (".mp4", ".mkv")]
    (tmp_path / "study.csv").write_text("\n".join(["path,participant,rest", *rows]))
    for _ in ("measured", "cached"):
        results = run_study(tmp_path / "study.csv")
        assert results.quality["baseline"][0] == "Zelda.wsau-rest"
        assert any(f"{video}: video stream 0" in note for note in results.notes)
    assert len(list_cache_entries()) == 4
    for entry in list_cache_entries():
        assert b"Zelda" not in entry.read_bytes().replace(b"\0", b"")


def test_another_library_version_reads_no_entry(labelled_directory, tmp_path, monkeypatch):
    def populate_and_count_entries():
        analyze_to_rows(SAMPLE_IMAGE)
        run_wsau("train", labelled_directory, "-o", tmp_path / "model", "--overwrite")
        return len(list_cache_entries())

    assert populate_and_count_entries() == 13
    assert populate_and_count_entries() == 13  # all cache hits
    monkeypatch.setitem(get_library_versions(), "opencv", "0")
    assert populate_and_count_entries() == 26


def test_batch_from_other_library_versions_is_never_extended(clip, tmp_path):
    run_wsau("analyze", clip, "-o", tmp_path)
    (path,) = tmp_path.glob("*.wsau.json")
    sidecar = json.loads(path.read_text())
    del sidecar["versions"]["litert"]  # as in 0.2.0
    path.write_text(json.dumps(sidecar))
    assert "finished already" in run_wsau("analyze", clip, "-o", tmp_path).stderr
    for addition in (SAMPLE_IMAGE, "--events"):
        result = run_wsau("analyze", clip, addition, "-o", tmp_path, status=2)
        assert "other library versions (litert)" in result.stderr
    assert len(os.listdir(tmp_path)) == 2


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_writer_that_is_never_closed_leaves_no_partial_entry():
    writer = cache.EntryWriter(cache.compute_key("test"))
    assert len(list(get_cache_directory().rglob("*.wsau-cache"))) == 1
    del writer
    assert list(get_cache_directory().rglob("*.wsau-cache")) == []
