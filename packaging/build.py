"""Build the standalone app for this system, and check that it works.

    uv run --group packaging python packaging/build.py

It is written to dist/, as a directory and as an archive.
"""

import importlib.metadata
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import PyInstaller.__main__
from PIL import Image
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

from wsau_app import __version__
from wsau_app.core.paths import RESOURCE_DIRECTORY, SAMPLE_IMAGE
from wsau_app.vision.networks.inference import MODEL_DIRECTORY

PACKAGING_DIRECTORY = Path(__file__).parent
ROOT = PACKAGING_DIRECTORY.parent
BUILD = ROOT / "build" / "app"
DIST = ROOT / "dist"
ICON = RESOURCE_DIRECTORY / "gui" / "wsau.svg"


def render_icons() -> None:
    image = QImage(1024, 1024, QImage.Format.Format_ARGB32)
    image.fill(0)
    with QPainter(image) as painter:
        QSvgRenderer(str(ICON)).render(painter)
    image.save(str(BUILD / "wsau.png"))
    for suffix in (".ico", ".icns"):
        Image.open(BUILD / "wsau.png").save(BUILD / f"wsau{suffix}")


def collect_licences() -> None:
    """Ours, and those that the installed libraries carry."""
    directory = BUILD / "licences"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    for name in ("LICENSE", "THIRD_PARTY_NOTICES.md"):
        shutil.copy(ROOT / name, directory)
    shutil.copy(MODEL_DIRECTORY / "LICENSE", directory / "MediaPipe.txt")
    for library in importlib.metadata.distributions():
        for file in library.files or ():
            if (
                file.name.upper().startswith(("LICEN", "COPYING", "NOTICE"))
                and "info" in file.parts[0]
            ):
                (directory / library.name).mkdir(exist_ok=True)
                shutil.copy(str(file.locate()), directory / library.name)


def check_app(command: Path) -> None:
    """From outside the checkout: analyse in two worker processes, replay, and run a study."""
    with tempfile.TemporaryDirectory() as directory:
        for name in ("a.jpg", "b.jpg"):
            shutil.copy(SAMPLE_IMAGE, Path(directory, name))
        arguments = ["analyze", ".", "-o", "out", "--format", "openface", "--workers", "4"]
        subprocess.run([command, *arguments], cwd=directory, check=True)
        row = Path(directory, "out", "a.jpg.csv").read_text().splitlines()[1]
        if row.split(",")[0] != "0":
            sys.exit("The built app found no face in the sample.")
        shutil.copy(ROOT / "tests" / "golden" / "clip.mp4", directory)
        Path(directory, "study.csv").write_text("path,participant,face\nr.csv,A,0\n")
        for line in ("analyze clip.mp4 -o r.csv --lsl", "study study.csv -o results"):
            subprocess.run([command, *line.split()], cwd=directory, check=True)
        if not Path(directory, "results", "curves.png").exists():
            sys.exit("The built app drew no figure.")


def main() -> None:
    BUILD.mkdir(parents=True, exist_ok=True)
    render_icons()
    collect_licences()
    path_options = ["--workpath", str(BUILD), "--distpath", str(DIST)]
    PyInstaller.__main__.run(
        [
            str(PACKAGING_DIRECTORY / "wsau.spec"),
            "--noconfirm",
            "--log-level",
            "WARN",
            *path_options,
        ]
    )

    app = DIST / ("wsau.app" if sys.platform == "darwin" else "wsau")
    if sys.platform == "linux":
        for extra in (
            PACKAGING_DIRECTORY / "wsau.desktop",
            PACKAGING_DIRECTORY / "add-to-menu.sh",
            ICON,
        ):
            shutil.copy(extra, app)
    executable_directory = app / "Contents" / "MacOS" if sys.platform == "darwin" else app
    check_app(executable_directory / ("wsau.exe" if os.name == "nt" else "wsau"))
    name = DIST / f"wsau-{__version__}-{sys.platform}-{platform.machine()}"
    print(shutil.make_archive(str(name), "zip" if os.name == "nt" else "gztar", DIST, app.name))


if __name__ == "__main__":
    main()
