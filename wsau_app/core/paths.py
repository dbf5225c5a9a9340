"""The paths of wsau's packaged files, and of the user's data and cache directories."""

import os
from pathlib import Path

import platformdirs

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# The wheel has these directories inside the package; a checkout has them next to it.
_IS_WHEEL = (_PACKAGE_DIRECTORY / "resources").is_dir()
_ROOT_DIRECTORY = _PACKAGE_DIRECTORY if _IS_WHEEL else _PACKAGE_DIRECTORY.parent

RESOURCE_DIRECTORY = _ROOT_DIRECTORY / "resources"
PRETRAINED_DIRECTORY = _ROOT_DIRECTORY / "pretrained"
MANUAL_DIRECTORY = _ROOT_DIRECTORY
"""Contains the README and `docs/`."""
SAMPLE_IMAGE = RESOURCE_DIRECTORY / "sample.jpg"


def get_data_directory() -> Path:
    """Return the directory of the window's settings, and the models and baselines that it saves."""
    return Path(os.environ.get("WSAU_DATA_DIR") or platformdirs.user_data_dir("wsau", False))


def get_cache_directory() -> Path:
    """Return the directory of face measurements that can be recomputed."""
    return Path(os.environ.get("WSAU_CACHE_DIR") or platformdirs.user_cache_dir("wsau", False))
