"""The keys and headers of every file that wsau saves, as release 0.2.0 wrote them.

`golden/schemas.json` is never regenerated. A file may gain keys, and columns after the released
ones, but renaming a class or a field must not change it.
"""

import json
import shutil
import socket
import zipfile
from datetime import datetime
from pathlib import Path

import pytest

from tests.support import scenes
from tests.support.commands import run_wsau, run_wsau_process
from tests.support.paths import GOLDEN, SAVED
from wsau_app.datasets.custom_expressions import read_custom_expressions, write_custom_expressions
from wsau_app.datasets.label_editor import LabelEditor
from wsau_app.datasets.sample import Sample, create_votes
from wsau_app.media.sources import Source
from wsau_app.recording.corrections_file import load_corrections, save_corrections
from wsau_app.recording.markers import append_marker
from wsau_app.study.manifest import Manifest

EXPECTED = json.loads((GOLDEN / "schemas.json").read_text())
KEYED_BY_USER_DATA = {"videos"}


def write_every_file(directory):
    video = Path(shutil.copy(GOLDEN / "clip.mp4", directory))
    shutil.copy(SAVED / "clip.mp4.corrections.json", directory)
    source = Source.from_file(video)
    save_corrections(load_corrections(source), source)
    append_marker(directory / "take.markers.csv", 1.0, "go", "key", datetime.now())

    faces = scenes.write_labelled_directory(directory / "faces")
    run_wsau("train", faces, "-o", directory / "model.wsau", "--start-from", "default")
    editor = LabelEditor(faces, ["happiness", "neutral"])
    editor.add_sample(Sample(faces / "new.png", create_votes("neutral"), "S1"))
    editor.save()
    write_custom_expressions(faces, read_custom_expressions(SAVED))
    run_wsau("calibrate", video, "-o", baseline := directory / "rest.wsau-rest")

    switches = ["--points", "--sides", "--expressions", "--events", "--summary"]
    switches += ["--baseline", baseline, "--baseline-face", 0]
    run_wsau("analyze", video, "-o", directory / "full.csv", *switches)
    run_wsau("analyze", video, GOLDEN / "pair.jpg", "-o", directory / "two.csv", "--model", "paper")
    run_wsau("analyze", video, "-o", directory / "openface.csv", "--format", "openface")
    run_wsau("analyze", GOLDEN / "pair.jpg", "-o", directory / "image.csv", "--format", "openface")
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:  # a stream makes the video a replay
        receiver.bind(("127.0.0.1", 0))
        switches = ["--osc", f"127.0.0.1:{receiver.getsockname()[1]}", "--with-video"]
        run_wsau_process("analyze", video, "-o", directory / "live.csv", *switches, check=True)

    table = Manifest.create_empty(directory / "study.csv")
    table.add_row({"path": video, "participant": "A", "face": "0"})
    table.sheet.write()
    run_wsau("study", table.path, "-o", directory / "results")


def list_key_paths(value, prefix=""):
    if isinstance(value, list):
        return sorted({path for item in value for path in list_key_paths(item, f"{prefix}[]")})
    if not isinstance(value, dict):
        return [prefix]
    paths = []
    for key, item in value.items():
        paths += list_key_paths(None if key in KEYED_BY_USER_DATA else item, f"{prefix}/{key}")
    return paths


def read_schema(path):
    if path.suffix == ".csv":
        return path.read_text(encoding="utf-8-sig").splitlines()[0].split(",")
    if path.suffix == ".json":
        return list_key_paths(json.loads(path.read_text()))
    with zipfile.ZipFile(path) as archive:
        return archive.namelist() + list_key_paths(json.loads(archive.read("header.json")))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WSAU_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("WSAU_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        write_every_file(path)
    return path


@pytest.mark.parametrize("name", EXPECTED)
def test_released_keys_and_headers_remain(directory, name):
    expected = EXPECTED[name]
    actual = read_schema(directory / name)
    if name.endswith(".csv"):
        assert actual[: len(expected)] == expected
    else:
        assert set(expected) - set(actual) == set()


def test_corrections_are_saved_as_release_0_2_saved_them(directory):
    name = "clip.mp4.corrections.json"
    expected = json.loads((SAVED / name).read_text())
    assert json.loads((directory / name).read_text()) == expected


def test_a_sidecar_has_the_corrections_digest_of_release_0_2(directory):
    sidecar = json.loads((directory / "full.wsau.json").read_text())
    expected = "d0bfb1fd4c11b5ea56817a965f8fd5a6ab1187dfa119c0f08c3879317932a0ca"
    assert sidecar["corrections"] == expected
