"""What the command line loads at start-up, and how it reports a broken installation."""

import os
import re
import subprocess
import sys

import pytest

from wsau_app.core import system_libraries
from wsau_app.core.paths import SAMPLE_IMAGE
from wsau_app.vision.networks.inference import MODEL_DIRECTORY


def run_python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


def test_importing_the_cli_loads_no_large_dependency():
    result = run_python(
        "import sys, wsau_app.cli\nprint({'numpy', 'ai_edge_litert', 'PySide6'} & set(sys.modules))"
    )
    assert result.stdout.strip() == "set()"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_cli_loads_no_system_library_beyond_the_c_runtime(clip, tmp_path):
    (tmp_path / "study.csv").write_text(f"path,participant\n{clip},A\n")
    result = run_python(
        "from wsau_app.cli import wsau\n"
        f"for arguments in ['analyze', {str(clip)!r}, '--video'], ['study', 'study.csv']:\n"
        "    try: wsau([*arguments, '-o', arguments[0]])\n"
        "    except SystemExit as error: assert not error.code\n"
        "print(open('/proc/self/maps').read())",
        cwd=tmp_path,
    )
    libraries = set(re.findall(r" /(?:usr/)?lib\S*/lib(\S+?)[-.]", result.stdout))
    assert "c" in libraries, result.stderr
    c_runtime = {"c", "m", "mvec", "dl", "rt", "pthread", "util", "stdc++", "gcc_s"}
    standard_library = {"z", "bz2", "lzma", "zstd", "ffi", "ssl", "crypto", "expat", "uuid"}
    assert libraries - c_runtime - standard_library == set()


@pytest.mark.parametrize("byte_count", [None, 0, 1000])
def test_missing_or_truncated_network_is_not_reported_as_no_face(tmp_path, byte_count):
    model_directory = tmp_path / "models"
    model_directory.mkdir()
    if byte_count is not None:
        model_paths = list(MODEL_DIRECTORY.glob("*.tflite"))
        assert model_paths
        for path in model_paths:
            (model_directory / path.name).write_bytes(path.read_bytes()[:byte_count])
    result = run_python(
        "import pathlib\n"
        "from wsau_app.vision.networks import inference\n"
        "from wsau_app.cli import wsau\n"
        "inference.MODEL_DIRECTORY = pathlib.Path('models')\n"
        f"wsau(['analyze', {str(SAMPLE_IMAGE)!r}, '-o', 'a.csv'])",
        cwd=tmp_path,
    )
    assert result.returncode == 1
    assert ".tflite: this face model could not be loaded" in result.stderr
    assert os.listdir(tmp_path) == ["models"]


def test_missing_system_library_is_reported_with_its_package():
    result = run_python(
        "import sys\n"
        "from wsau_app.cli import wsau\n"
        "class FailingFinder:\n"
        "    def find_spec(self, name, *_):\n"
        "        if name == 'PySide6':\n"
        "            raise ImportError('libGL.so.1: cannot open shared object file')\n"
        "sys.meta_path.insert(0, FailingFinder())\n"
        "wsau(['gui'])"
    )
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert "sudo apt install libgl1" in result.stderr


def test_all_missing_system_libraries_are_reported_in_one_message(monkeypatch):
    missing_libraries = {"libGL.so.1", "libxcb-cursor.so.0"}
    monkeypatch.setattr(system_libraries.sys, "platform", "linux")
    monkeypatch.setattr(system_libraries, "_can_load", lambda name: name not in missing_libraries)
    linux_error = ImportError("libEGL.so.1: cannot open shared object file")
    message = str(system_libraries.convert_load_error(linux_error))
    assert "apt install libgl1 libegl1 libxcb-cursor0`" in message
    windows_error = ImportError("DLL load failed while importing")
    assert "Visual C++" in str(system_libraries.convert_load_error(windows_error))
