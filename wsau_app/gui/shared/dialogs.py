"""File and directory dialogs that open in the most recently used directory."""

import re
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from wsau_app.gui.shared.preferences import Preferences
from wsau_app.learning.model import MODEL_SUFFIX
from wsau_app.media.sources import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from wsau_app.recording.baseline import BASELINE_SUFFIX

_MEDIA_PATTERNS = " ".join(f"*{suffix}" for suffix in sorted(VIDEO_SUFFIXES | IMAGE_SUFFIXES))
MEDIA_FILTER = f"Videos and pictures ({_MEDIA_PATTERNS});;All files (*)"
MODEL_FILTER = f"wsau models (*{MODEL_SUFFIX});;All files (*)"
BASELINE_FILTER = f"Resting faces (*{BASELINE_SUFFIX});;All files (*)"
FIGURE_FILTER = "Figures (*.png *.svg)"
SHEET_FILTER = "Tables (*.csv *.tsv *.txt *.xlsx *.xls *.ods);;All files (*)"
CSV_FILTER = "CSV tables (*.csv)"


class FileDialogs:
    def __init__(self, parent: QWidget, preferences: Preferences) -> None:
        self._parent = parent
        self._preferences = preferences

    def select_file(self, title: str, name_filter: str) -> Path | None:
        name, _ = QFileDialog.getOpenFileName(
            self._parent, title, self._last_directory, name_filter
        )
        return self._accept_selection(name)

    def select_files(self, title: str, name_filter: str) -> list[Path]:
        names, _ = QFileDialog.getOpenFileNames(
            self._parent, title, self._last_directory, name_filter
        )
        return [path for name in names if (path := self._accept_selection(name))]

    def select_directory(self, title: str) -> Path | None:
        name = QFileDialog.getExistingDirectory(self._parent, title, self._last_directory)
        return self._accept_selection(name)

    def select_save_path(self, title: str, default_name: str, name_filter: str) -> Path | None:
        """Append the suffix of `default_name` unless the selection has one from `name_filter`.

        The dialog does not confirm overwriting; the code that writes the file does.
        """
        default_path = Path(self._last_directory, default_name)
        options = QFileDialog.Option.DontConfirmOverwrite
        name, _ = QFileDialog.getSaveFileName(
            self._parent, title, str(default_path), name_filter, options=options
        )
        allowed_suffixes = tuple(re.findall(r"\*(\.\w+)", name_filter))
        if name and not name.lower().endswith(allowed_suffixes):
            name += Path(default_name).suffix
        return self._accept_selection(name)

    @property
    def _last_directory(self) -> str:
        return self._preferences.get("folder", str(Path.home()))

    def _accept_selection(self, name: str) -> Path | None:
        """Return `name` as a path and save its directory. A cancelled dialog gives an empty one."""
        if not name:
            return None
        path = Path(name)
        self._preferences.set("folder", str(path.parent))
        return path
