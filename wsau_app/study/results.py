"""A study's results, and their output directory."""

import filecmp
import os
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wsau_app.analysis.analyzer import Analyzer
from wsau_app.core.errors import UsageError
from wsau_app.core.options import StudyOptions
from wsau_app.storage.files import (
    StagedFiles,
    check_not_existing,
    check_not_inputs,
    check_writable,
    find_unused_path,
    open_text_for_writing,
)
from wsau_app.storage.versioned_json import JsonFormat
from wsau_app.study.manifest import Manifest
from wsau_app.study.report import format_methods, render_report
from wsau_app.study.row_result import RowResult

if TYPE_CHECKING:
    from wsau_app.study.figures import RenderedFigure

_REPORT_FILE_NAME = "report.html"
_METHODS_FILE_NAME = "methods.json"
_METHODS_FORMAT = JsonFormat("wsau study")
_TABLE_NAMES = ("quality", "trials", "conditions", "curves")
_FIGURE_NAMES = ("overview", "curves", "participants")
_OUTPUT_FILE_NAMES = (
    _REPORT_FILE_NAME,
    _METHODS_FILE_NAME,
    *(f"{name}.csv" for name in _TABLE_NAMES),
    *(name + suffix for name in _FIGURE_NAMES for suffix in (".svg", ".png")),
)


class StudyResults:
    """From `run_study`. Each table is one array for each column, with NaN for an empty cell.

    Example:
        conditions = pandas.DataFrame(run_study("study.csv").conditions)
    """

    def __init__(
        self,
        table: Manifest,
        outcomes: Sequence[RowResult],
        analyzer: Analyzer,
        options: StudyOptions,
    ) -> None:
        # These import pandas, which would slow the start of the API and of the window.
        from wsau_app.study.frames import build_frames
        from wsau_app.study.tables import build_tables

        self.row_results = outcomes
        self._manifest = table
        self._analyzer = analyzer
        self._options = options
        self._frames = build_frames(outcomes, table.variables, analyzer.model.aus)
        self._tables = build_tables(outcomes, self._frames, table.variables)
        self.problems = [
            f"{result.label}: {problem}" for result in outcomes for problem in result.problems
        ]
        """Errors in the inputs. Everything that they do not affect was still computed."""
        self.notes = [f"{result.label}: {note}" for result in outcomes for note in result.notes]
        self.methods = format_methods(outcomes, analyzer.model, options)
        """A methods paragraph for a paper."""

    @property
    def quality(self) -> dict[str, Any]:
        return self._tables["quality"].to_arrays()

    @property
    def trials(self) -> dict[str, Any]:
        return self._tables["trials"].to_arrays()

    @property
    def conditions(self) -> dict[str, Any]:
        return self._tables["conditions"].to_arrays()

    @property
    def curves(self) -> dict[str, Any]:
        return self._tables["curves"].to_arrays()

    @cached_property
    def figures(self) -> dict[str, RenderedFigure]:
        """By name, each with its `svg` and `png` as bytes."""
        from wsau_app.study.figures import draw_figures  # matplotlib is slow to import

        return draw_figures(self._frames, self._analyzer.model.aus)

    def save(self, folder: Path | str, overwrite: bool = False) -> Path | None:
        """Write the tables, figures and report. Returns where earlier results were moved, or None.

        Parameters:
            folder: A study's earlier results in it are moved into its subdirectory `earlier`.
            overwrite: Replace them instead, and any other files of these names.
        """
        directory = Path(folder).absolute()
        check_output_directory(directory, self._manifest, overwrite)
        with StagedFiles(directory / _REPORT_FILE_NAME) as files:
            self._stage_files(files, directory)
            output_paths = [directory / name for name in _OUTPUT_FILE_NAMES]
            existing_paths = [path for path in output_paths if os.path.lexists(path)]
            is_unchanged = all(
                path.name in files.file_names
                and filecmp.cmp(path, files.stage(path), shallow=False)
                for path in existing_paths
            )
            archive_directory = None
            if not (overwrite or is_unchanged):
                modified = datetime.fromtimestamp(existing_paths[0].lstat().st_mtime)
                archive_name = f"{modified:%Y-%m-%d %Hh%Mm%S}"
                archive_directory = find_unused_path(directory / "earlier" / archive_name)
            files.commit(existing_paths, archive_directory)
        return archive_directory

    def _stage_files(self, files: StagedFiles, directory: Path) -> None:
        for name, table in self._tables.items():
            table.write_csv(files.stage(directory / f"{name}.csv"))
        for name, figure in self.figures.items():
            files.stage(directory / f"{name}.svg").write_bytes(figure.svg)
            files.stage(directory / f"{name}.png").write_bytes(figure.png)
        methods_record = {
            "options": asdict(self._options),  # its field names are part of the public API
            "settings": self._analyzer.settings,
            "methods": self.methods,
        }
        with open_text_for_writing(files.stage(directory / _METHODS_FILE_NAME)) as stream:
            stream.write(_METHODS_FORMAT.serialize(methods_record, indent=2) + "\n")
        title = self._manifest.path.stem
        with open_text_for_writing(files.stage(directory / _REPORT_FILE_NAME)) as stream:
            stream.write(render_report(title, self.row_results, self.figures, self.methods))


def check_output_directory(directory: Path, manifest: Manifest, overwrite: bool) -> None:
    """Raise if the results would replace an input, or a file that no study wrote."""
    if directory.exists() and not directory.is_dir():
        raise UsageError(f"{directory}: is a file, but the output path must be a directory")
    paths = [directory / name for name in _OUTPUT_FILE_NAMES]
    check_not_inputs(paths, [manifest.path, *(row.log_path for row in manifest.rows)])
    has_study_results = _METHODS_FORMAT.matches_file(directory / _METHODS_FILE_NAME)
    check_not_existing(paths, overwrite or has_study_results)
    check_writable(paths[0])
