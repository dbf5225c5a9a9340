"""Facial action units from a webcam, videos or photos, learnt from expression labels alone.

The names in `wsau_app.api.__all__` are re-exported lazily, so that `wsau --help` and the GUI start
quickly.
"""

from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from wsau_app.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        from importlib.util import find_spec

        # `from wsau_app import core` calls this first, and must not import the whole API.
        if name == "__all__" or not (name.startswith("_") or find_spec(f"{__name__}.{name}")):
            from wsau_app import api

            if name == "__all__" or name in api.__all__:
                return getattr(api, name)
        raise AttributeError(f"module 'wsau_app' has no attribute '{name}'")
