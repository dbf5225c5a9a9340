"""The `wsau study` command."""

import sys
from pathlib import Path

import click

from wsau_app.cli.console import print_message, print_notes, print_problems, show_progress
from wsau_app.cli.options import model_option, scheduler_option, workers_option
from wsau_app.core.options import StudyOptions


@click.command()
@click.argument("table", type=Path)
@click.option("-o", "--out", required=True, type=Path, metavar="FOLDER", help="For the results.")
@click.option(
    "--before", type=float, default=1.0, metavar="S", help="Seconds that `change` is from (1)."
)
@click.option("--onset", default="", metavar="COLUMN", help="The logs' onsets (onset).")
@click.option(
    "--duration",
    default="",
    metavar="COLUMN|SECONDS",
    help="The logs' durations or ends (duration), or the length of every trial.",
)
@click.option("--condition", default="", metavar="COLUMN", help="Their conditions (trial_type).")
@model_option
@workers_option
@scheduler_option
@click.option("--overwrite", is_flag=True, help="Replace earlier results, not keep them.")
def study(
    table: Path,
    out: Path,
    before: float,
    onset: str,
    duration: str,
    condition: str,
    model: str,
    workers: int | None,
    scheduler: str | None,
    overwrite: bool,
) -> None:
    """Turn a table of participants, videos and trial logs into results and a report."""
    from wsau_app.learning.model import load_model
    from wsau_app.study.manifest import Manifest
    from wsau_app.study.report import format_headline
    from wsau_app.study.results import check_output_directory
    from wsau_app.study.run import run_study

    options = StudyOptions(before, onset, duration, condition)
    manifest = Manifest.read(table)
    loaded_model = load_model(model)
    check_output_directory(out, manifest, overwrite)
    with show_progress() as progress:
        results = run_study(manifest, loaded_model, options, workers, scheduler, progress)
    problem_count = print_problems(results.problems)
    print_notes(results.notes)
    if backup_directory := results.save(out, overwrite):
        print_message(f"The earlier results are now in {backup_directory}")
    print_message(f"{format_headline(results.row_results)} See {out / 'report.html'}")
    sys.exit(1 if problem_count else 0)
