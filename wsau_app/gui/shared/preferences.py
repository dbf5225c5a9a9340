"""The GUI settings that persist between runs."""

from pathlib import Path
from typing import cast

from PySide6.QtCore import QSettings

from wsau_app.core.paths import get_data_directory

_MAX_RECENT_PATHS = 10


class Preferences:
    def __init__(self) -> None:
        path = get_data_directory() / "settings.ini"
        self._settings = QSettings(str(path), QSettings.Format.IniFormat)

    def get[Value](self, key: str, default: Value) -> Value:
        return cast(Value, self._settings.value(key, default, type(default)))

    def set(self, key: str, value: object) -> None:
        self._settings.setValue(key, value)

    def save(self) -> None:
        self._settings.sync()

    @property
    def recent_paths(self) -> list[str]:
        return [str(path) for path in self.get("recent", list[str]())]

    def add_recent_path(self, path: Path) -> None:
        new_path = str(path.absolute())
        other_paths = [other for other in self.recent_paths if other != new_path]
        self.set("recent", [new_path, *other_paths][:_MAX_RECENT_PATHS])
