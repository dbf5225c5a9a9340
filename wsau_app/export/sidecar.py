"""The JSON sidecar of a table, which records the table's settings and inputs."""

import json
import platform
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from wsau_app.core.errors import OverwriteError
from wsau_app.core.options import ExportOptions
from wsau_app.core.versions import get_library_versions
from wsau_app.export.registry import COMPANION_WRITERS

SIDECAR_SUFFIX = ".wsau.json"


@dataclass
class Sidecar:
    settings: dict[str, Any]
    """The values that must be equal for two tables to be comparable, and the companion flags."""
    inputs: dict[str, Any]
    file_names: list[str] = field(default_factory=list)
    row_count: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    video_labels: dict[str, str] = field(default_factory=dict)
    """Each video's `source` cell, keyed by path, so that companions added later use the same."""
    corrections_digest: str = ""
    """The hash of the inputs' corrections when the table was written."""
    baseline_names: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=get_library_versions)

    @classmethod
    def read(cls, table_path: Path) -> Sidecar | None:
        """The sidecar of `table_path`, or None if it is missing or invalid."""
        try:
            visible_path, hidden_path = list_sidecar_paths(table_path)
            path = visible_path if visible_path.exists() else hidden_path
            content = json.loads(path.read_text(encoding="utf-8"))
            return cls(
                settings=dict(content["settings"]),
                inputs=dict(content["inputs"]),
                file_names=list(map(str, content["files"])),
                row_count=int(content["rows"]),
                problems=list(map(str, content["problems"])),
                notes=list(content.get("notes", [])),
                video_labels=dict(content.get("videos", {})),
                corrections_digest=str(content.get("corrections", "")),
                baseline_names=list(content.get("baselines", [])),
                versions=dict(content["versions"]),
            )
        except OSError, ValueError, KeyError, TypeError:
            return None

    def write(self, path: Path) -> None:
        content = {
            "made": datetime.now().astimezone().isoformat(timespec="seconds"),
            "settings": self.settings,
            "inputs": self.inputs,
            "files": self.file_names,
            "rows": self.row_count,
            "problems": self.problems,
            "notes": self.notes,
            "videos": self.video_labels,
            "corrections": self.corrections_digest,
            "baselines": self.baseline_names,
            "versions": {"python": platform.python_version(), **self.versions},
        }
        path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")

    def list_differing_settings(self, settings: dict[str, Any]) -> list[str]:
        """The keys whose values differ, except companion flags, which do not affect the table."""
        names = (name for name in settings if name not in COMPANION_WRITERS)
        return [name for name in names if self.settings.get(name) != settings[name]]

    def require_current_versions(self, table_path: Path) -> None:
        """Call before adding results beside `table_path`: other versions give other numbers."""
        current = get_library_versions()
        if names := [name for name in current if self.versions.get(name) != current[name]]:
            raise OverwriteError(
                f"{table_path}: was made with other library versions ({', '.join(names)}), "
                "so new results would not match it"
            )

    def list_companion_paths(self, table_path: Path) -> list[Path]:
        suffixes = tuple(writer.SUFFIX for writer in COMPANION_WRITERS.values())
        return [
            table_path.with_name(Path(name).name)
            for name in self.file_names
            if name.startswith(f"{table_path.stem}.") and name.endswith(suffixes)
        ]


def list_sidecar_paths(table_path: Path) -> list[Path]:
    """The two possible paths of the sidecar: the visible one, then the hidden one."""
    name = f"{table_path.stem}{SIDECAR_SUFFIX}"
    return [table_path.with_name(name), table_path.with_name(f".{name}")]


def get_sidecar_path(table_path: Path, options: ExportOptions) -> Path:
    """Hidden for the `openface` format, whose scripts read every visible file as a table."""
    visible_path, hidden_path = list_sidecar_paths(table_path)
    return hidden_path if options.format == "openface" else visible_path


def iter_matching_sidecars(
    directory: Path, settings: dict[str, Any]
) -> Iterator[tuple[Path, Sidecar]]:
    """Yield each table's path and sidecar. Raise `OverwriteError` if its `settings` differ."""
    for path in directory.glob(f"*{SIDECAR_SUFFIX}"):
        stem = path.name.removesuffix(SIDECAR_SUFFIX).removeprefix(".")
        table_path = path.with_name(f"{stem}.csv")
        if not table_path.exists():
            continue
        if (sidecar := Sidecar.read(table_path)) is None:
            raise OverwriteError(f"{path}: this sidecar of {table_path.name} cannot be read")
        if names := sidecar.list_differing_settings(settings):
            raise OverwriteError(
                f"{table_path}: was made with another model or other options ({', '.join(names)})"
            )
        yield table_path, sidecar
