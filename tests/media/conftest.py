import pytest

from tests.support import scenes


@pytest.fixture(scope="module")
def smile_rgb():
    """A 640x480 scene with a smile left of centre, so that mirroring is detectable."""
    return scenes.render_scene(scenes.create_smiling_person(x=250))
