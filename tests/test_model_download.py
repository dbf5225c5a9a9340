"""The build hook that takes MediaPipe's models from its wheel."""

import os
import runpy
import zipfile
from pathlib import Path

import pytest

from tests.support.paths import ROOT
from wsau_app.vision.networks.inference import MODEL_DIRECTORY

HOOK = runpy.run_path(str(ROOT / "packaging" / "hatch_build.py"))
MEMBERS = [*HOOK["MODEL_HASHES"], HOOK["LICENCE_MEMBER"]]
install_models = HOOK["install_models"]


@pytest.fixture(autouse=True)
def no_package_index(monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    monkeypatch.delenv("WSAU_MEDIAPIPE_WHEEL", raising=False)


def write_wheel(path, appended=b""):
    with zipfile.ZipFile(path, "w") as archive:
        for member in MEMBERS:
            archive.writestr(member, (MODEL_DIRECTORY / Path(member).name).read_bytes() + appended)
    return str(path)


def test_a_named_wheel_gives_the_models_and_repairs_a_damaged_one(tmp_path, monkeypatch):
    monkeypatch.setenv("WSAU_MEDIAPIPE_WHEEL", write_wheel(tmp_path / "copy.whl"))
    directory = tmp_path / "models"
    install_models(directory)
    (directory / Path(MEMBERS[0]).name).write_bytes(b"damaged")
    install_models(directory)
    for name in (Path(member).name for member in MEMBERS):
        assert (directory / name).read_bytes() == (MODEL_DIRECTORY / name).read_bytes()
    monkeypatch.delenv("WSAU_MEDIAPIPE_WHEEL")
    install_models(directory)  # would fail if it tried to download


def test_a_model_with_another_hash_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("WSAU_MEDIAPIPE_WHEEL", write_wheel(tmp_path / "copy.whl", appended=b"x"))
    with pytest.raises(SystemExit, match=r"copy\.whl: .* does not have the SHA-256"):
        install_models(tmp_path / "models")
    assert not (tmp_path / "models").exists()


def test_a_failed_download_says_what_to_do(tmp_path):
    with pytest.raises(SystemExit, match=r"could not be downloaded.*pip download.*MEDIAPIPE_WHEEL"):
        install_models(tmp_path)
