"""Install wsau into a clean environment outside the checkout, and use it there.

    uv run python packaging/check_install.py [--pip] [--git]

By default uv installs a wheel built here. With --git, the committed state is installed by URL.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent.absolute()
UV = os.environ.get("UV", "uv")  # `uv run` names itself here
WINDOW_CODE = """
import sys, time
from pathlib import Path
from wsau_app.vision.networks.inference import MODEL_DIRECTORY
from wsau_app.gui.app import QApplication, create_window
from wsau_app.gui.manual import ManualDialog
app, window = QApplication([]), create_window("paper")
window.show()
window.open_sample()
deadline = time.monotonic() + 60
while not window.workspace.review.display_state.face:
    assert time.monotonic() < deadline, window.notification_banner.text_label.text()
    app.processEvents()
window.workspace.live.start_replay(Path(sys.argv[1]))
while not window.workspace.live.display_state.face:
    assert time.monotonic() < deadline, window.notification_banner.text_label.text()
    app.processEvents()
assert "Apache License" in (MODEL_DIRECTORY / "LICENSE").read_text()
assert "Studies" in ManualDialog(window, "docs/study.md").browser.toPlainText()
window.close()
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pip", action="store_true")
    parser.add_argument("--git", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch)
        executable_directory = directory / "env" / ("Scripts" if os.name == "nt" else "bin")
        variables = {
            "WSAU_DATA_DIR": scratch,
            "WSAU_CACHE_DIR": scratch,
            "QT_QPA_PLATFORM": "offscreen",
        }

        def run(*command: str | Path) -> str:
            return subprocess.check_output(
                command, cwd=directory, env=os.environ | variables, text=True
            )

        source = f"git+{ROOT.as_uri()}"
        if not arguments.git:
            run(UV, "build", "--quiet", "--out-dir", directory, ROOT)  # the wheel, from the sdist
            source = str(next(directory.glob("*.whl")))
        if arguments.pip:
            run(sys.executable, "-m", "venv", "env")
            run(executable_directory / "python", "-m", "pip", "install", "--quiet", source)
        else:
            run(UV, "venv", "--quiet", "--python", sys.executable, "env")
            run(UV, "pip", "install", "--quiet", "--python", "env", source)

        (directory / "faces" / "happy").mkdir(parents=True)
        shutil.copy(ROOT / "resources" / "sample.jpg", directory / "faces" / "happy")
        wsau = executable_directory / "wsau"
        run(
            wsau, "train", "faces", "-o", "model", "--start-from", "default", "--knowledge", "basic"
        )
        for model in ("default", "model"):
            if (
                "AU12"
                not in run(wsau, "analyze", "faces", "-o", "-", "--model", model).splitlines()[1]
            ):
                sys.exit(f"The installed wsau saw no smile in the sample with the model '{model}'.")
        clip = ROOT / "tests" / "golden" / "clip.mp4"
        (directory / "study.csv").write_text(f"path,participant\n{clip},A\n")
        run(wsau, "study", "study.csv", "-o", "results")
        run(executable_directory / "python", "-c", WINDOW_CODE, clip)
    print("The installed wsau analyses, trains, runs a study and shows a live view.")


if __name__ == "__main__":
    main()
