import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import scenes, studies

os.environ["QT_QPA_PLATFORM"] = "offscreen"
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def isolated_directories(tmp_path_factory, monkeypatch):
    """No test sees the user's settings, models or cache, or another test's."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("WSAU_DATA_DIR", str(home / "data"))
    monkeypatch.setenv("WSAU_CACHE_DIR", str(home / "cache"))


@pytest.fixture(scope="session")
def shared_data_directory():
    """Real recordings and faces, which may not be redistributed, from beside the checkout."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the real videos and faces in ../shared/data")
    return directory


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Two seconds: a smile, ten frames with no face, and the smile again."""
    frames = [scenes.render_scene(scenes.create_smiling_person(x=300 + x)) for x in range(60)]
    frames[25:35] = [scenes.render_scene()] * 10
    return scenes.write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", frames)


@pytest.fixture
def labelled_directory(tmp_path):
    return scenes.write_labelled_directory(tmp_path / "faces")


@pytest.fixture(scope="session")
def actor_videos(tmp_path_factory):
    """Three people who smile from 1 to 2 s and from 4 to 5 s, of six seconds."""
    directory = tmp_path_factory.mktemp("actors")
    return [
        studies.write_scripted_video(directory / f"P{n}_task.mp4", "rrssrrrrssrr", n)
        for n in (1, 2, 3)
    ]
