# PyInstaller's recipe. Run packaging/build.py, which first makes the icons and gathers the licences.
import os
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_dynamic_libs, copy_metadata

from wsau_app import __version__
from wsau_app.core.versions import DISTRIBUTIONS

ROOT = Path(SPECPATH).parent
BUILD = ROOT / "build" / "app"
UNUSED_MODULES = """
    matplotlib.pyplot
    distributed dask openpyxl pillow_heif tkinter IPython pytest hypothesis mypy setuptools
    scipy.stats scipy.signal scipy.io PySide6.QtNetwork PySide6.QtQml PySide6.QtQuick PySide6.QtTest
""".split()
# OpenCV's cascades, LiteRT's GPU accelerator and Qt's network plugins are never loaded.
UNUSED_PATHS = ("cv2/data/", "Accelerator.", "plugins/tls/", "plugins/generic/", "libqvnc", "Qt/translations/")

analysis = Analysis(
    [str(ROOT / "packaging" / "launch.py")],
    pathex=[str(ROOT)],
    datas=[
        (str(ROOT / "resources"), "wsau_app/resources"),
        (str(ROOT / "pretrained" / "*.wsau"), "wsau_app/pretrained"),
        (str(ROOT / "pretrained" / "*.onnx"), "wsau_app/pretrained"),
        (str(ROOT / "README.md"), "wsau_app"),
        (str(ROOT / "docs"), "wsau_app/docs"),
        (str(ROOT / "pretrained" / "README.md"), "wsau_app/pretrained"),
        (str(BUILD / "licences"), "licences"),
        (str(ROOT / "pretrained" / "mediapipe"), "wsau_app/pretrained/mediapipe"),
        # Sidecars and cache keys read the libraries' versions from their metadata.
        *(entry for name in DISTRIBUTIONS.values() for entry in copy_metadata(name)),
    ],
    binaries=collect_dynamic_libs("pylsl") + collect_dynamic_libs("ai_edge_litert"),
    hooksconfig={"matplotlib": {"backends": ["Agg", "SVG"]}},
    excludes=UNUSED_MODULES,
)


def filter_unused(files):
    return [f for f in files if not any(fragment in Path(f[0]).as_posix() for fragment in UNUSED_PATHS)]


def prefer_python_libraries(binaries):
    """Python may ship a newer libexpat, for one, than the system's, which Qt also pulls in."""
    directory = Path(sys.base_prefix, "lib")
    return [
        (name, str(directory / name) if kind == "BINARY" and (directory / name).is_file() else path, kind)
        for name, path, kind in binaries
    ]


def create_executable(name, console):
    icon = str(BUILD / ("wsau.ico" if os.name == "nt" else "wsau.icns"))
    return EXE(
        modules,
        analysis.scripts,
        exclude_binaries=True,
        name=name,
        console=console,
        icon=None if sys.platform == "linux" else icon,
    )


modules = PYZ(analysis.pure)
executables = [create_executable("wsau", console=sys.platform != "darwin")]
if os.name == "nt":  # there a program has a console or hasn't, so the window gets its own
    executables.append(create_executable("wsau window", console=False))
binaries = prefer_python_libraries(filter_unused(analysis.binaries))
collection = COLLECT(*executables, binaries, filter_unused(analysis.datas), name="wsau")

if sys.platform == "darwin":
    BUNDLE(
        collection,
        name="wsau.app",
        icon=str(BUILD / "wsau.icns"),
        bundle_identifier="org.wsau.wsau",
        version=__version__,
        info_plist={
            "NSCameraUsageDescription": (
                "wsau reads facial movements from the camera. The pictures stay on this computer."
            ),
            "NSHighResolutionCapable": True,
        },
    )
