"""Writes the rows of `wsau analyze` to files or to standard output."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from wsau_app.analysis.analyzer import Analyzer
from wsau_app.batch.executors import run_jobs
from wsau_app.batch.inputs import find_sources
from wsau_app.batch.jobs import (
    analyze_sources,
    check_format_allows_sources,
    check_no_companions,
    describe_unused_options,
)
from wsau_app.batch.plan import create_plan, is_csv_path
from wsau_app.cli.console import print_message, print_notes, print_problems
from wsau_app.core.options import ExportOptions
from wsau_app.core.progress import ProgressCallback, ProgressUpdate
from wsau_app.export.table import TableWriter
from wsau_app.recording.recording import Recording


@dataclass
class AnalysisRun:
    """One run of `wsau analyze`. Each method prints its problems and returns their count."""

    analyzer: Analyzer
    options: ExportOptions
    workers: int | None
    overwrite: bool
    progress: ProgressCallback
    _notes: list[str] = field(default_factory=list)

    def export_to_files(
        self, inputs: Sequence[str], output_path: Path, scheduler: str | None
    ) -> int:
        plan = create_plan(inputs, output_path, self.analyzer, self.options, self.overwrite)
        problem_count = print_problems(plan.problems)
        self._notes += plan.notes
        if plan.finished_jobs:
            print_message(f"{len(plan.finished_jobs)} table(s) were finished already")
        for _, (problems, notes) in run_jobs(plan.jobs, self.workers, scheduler, self.progress):
            self._notes += notes
            problem_count += print_problems(problems)
        print_notes(self._notes)
        if table_count := sum(job.table_path.exists() for job in plan.jobs + plan.finished_jobs):
            location = output_path if is_csv_path(output_path) else f"the directory {output_path}"
            summary = f"{table_count} table(s) in {location}"
            if problem_count:
                summary += f"; {problem_count} input(s) had problems"
            print_message(summary)
        return problem_count

    def export_to_stdout(self, inputs: Sequence[str]) -> int:
        def report_progress(fraction: float) -> None:
            if not sys.stdout.isatty():  # in a terminal, the bar would interleave with the rows
                self.progress(ProgressUpdate("Analysing", fraction, 1))

        sources, problems = find_sources(inputs, self.analyzer.frame_rate)
        self._notes += describe_unused_options(sources, self.analyzer, self.options)
        check_format_allows_sources(sources, self.options)
        chunks = analyze_sources(sources, self.analyzer, self.workers, report_progress)
        with closing(chunks):
            return print_problems(problems) + self.print_chunks(chunks)

    def print_chunks(self, chunks: Iterable[Recording]) -> int:
        check_no_companions(self.options, "set --out to a file or directory, not standard output")
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")  # type: ignore[union-attr]
        table_writer = TableWriter(sys.stdout, self.options)
        problem_count = 0
        for chunk in chunks:
            table_writer.write(chunk)
            sys.stdout.flush()
            problem_count += print_problems(chunk.problems)
            self._notes += chunk.notes
        print_notes(self._notes)
        return problem_count
