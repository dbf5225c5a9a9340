"""Detects missing system libraries, and names the packages that provide them."""

import ctypes
import re
import sys

from wsau_app.core.errors import InstallError

# Library -> (Debian or Ubuntu package, Fedora package).
_QT_LIBRARIES = {
    "libGL.so.1": ("libgl1", "mesa-libGL"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libEGL.so.1": ("libegl1", "mesa-libEGL"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
}
_X11_LIBRARIES = {
    "libX11-xcb.so.1": ("libx11-xcb1", "libX11-xcb"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb"),
}
_LIBRARIES_BY_COMPONENT = {"qt": _QT_LIBRARIES, "window": _QT_LIBRARIES | _X11_LIBRARIES}
_VISUAL_CPP_URL = "https://aka.ms/vs/17/release/vc_redist.x64.exe"


def describe_missing_libraries(component: str, known_missing: str = "") -> str:
    """Say how to install the libraries that `component`, `qt` or `window`, lacks; empty if none."""
    required = _LIBRARIES_BY_COMPONENT[component] if sys.platform == "linux" else {}
    missing = {
        library: packages
        for library, packages in required.items()
        if library == known_missing or not _can_load(library)
    }
    if not missing:
        return ""
    debian_packages, fedora_packages = map(" ".join, zip(*missing.values(), strict=True))
    return (
        f"system libraries are missing ({', '.join(missing)}); install them with "
        f"`sudo apt install {debian_packages}` or `sudo dnf install {fedora_packages}`"
    )


def convert_load_error(error: Exception) -> InstallError:
    """Convert a failed import or library load to an error that says what to install."""
    if "DLL load failed" in str(error):
        return InstallError(
            "a dependency of wsau needs Microsoft's Visual C++ runtime; "
            f"install {_VISUAL_CPP_URL} ({error})"
        )
    match = re.search(r"(lib[\w.+-]+\.so[\d.]*): cannot open", str(error))
    if match is None:
        return InstallError(f"a module could not be loaded; reinstall wsau ({error})")
    library = match[1]
    fallback = f"the system library {library} is missing; install the package that provides it"
    return InstallError(describe_missing_libraries("window", known_missing=library) or fallback)


def _can_load(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
