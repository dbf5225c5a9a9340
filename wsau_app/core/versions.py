"""The versions of the libraries that measurements depend on."""

from functools import cache

_MEDIAPIPE_VERSION = "0.10.21"  # the release that the face models come from
DISTRIBUTIONS = {
    "litert": "ai-edge-litert",
    "av": "av",
    "opencv": "opencv-contrib-python-headless",
    "numpy": "numpy",
    "pillow": "pillow",
    "simplejpeg": "simplejpeg",
    "pi_heif": "pi-heif",
}
"""Distribution names, by their keys in a sidecar."""


@cache
def get_library_versions() -> dict[str, str]:
    """Read from package metadata, so that a run served from the cache imports none of them."""
    from importlib.metadata import version  # `wsau --help` does not need it

    installed = {name: version(distribution) for name, distribution in DISTRIBUTIONS.items()}
    return {"mediapipe": _MEDIAPIPE_VERSION, **installed}
