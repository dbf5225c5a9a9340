"""The `wsau train`, `wsau evaluate` and `wsau info` commands."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wsau_app.cli.console import print_message, show_progress
from wsau_app.cli.options import overwrite_option, stage_output
from wsau_app.core.facs import format_au, parse_au

if TYPE_CHECKING:
    from wsau_app.datasets.loading import LeftOut


def _parse_au_list(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> tuple[int, ...]:
    aus = [parse_au(token) for token in text.replace(",", " ").split()] if text else []
    if None in aus:
        raise click.BadParameter(f"expected AU numbers, such as 1,2,4; got {text!r}")
    return tuple(au for au in aus if au)


def _add_training_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option(
            "--method", type=click.Choice(["anatomy", "paper"]), help="How to learn (anatomy)."
        ),
        click.option(
            "--knowledge", metavar="basic|pain|FILE", help="The AUs of each expression (basic)."
        ),
        click.option("--aus", callback=_parse_au_list, metavar="1,2,4", help="Only these AUs."),
        click.option(
            "--alpha",
            type=click.FloatRange(0, 1),
            metavar="A",
            help="The weight of AU labels, from 0 (unused) to 1.",
        ),
        click.option(
            "--seed",
            type=click.IntRange(min=0),
            default=0,
            metavar="N",
            help="For all that is random (0).",
        ),
        click.option("--start-from", metavar="MODEL", help="Adapt this model, such as `default`."),
        click.option(
            "--database-landmarks",
            is_flag=True,
            help="Use the landmark files of CK+ or UNBC-McMaster.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _report_left_out(left_out: LeftOut) -> int:
    """Print the data that was left out, and return the exit status."""
    print_message(f"Left out: {line}" for line in left_out.format_lines())
    return 1 if left_out.unreadable else 0


@click.command()
@click.argument("data", nargs=-1, required=True, type=Path)
@click.option(
    "-o", "--out", required=True, type=Path, metavar="MODEL", help="Where to save the model."
)
@_add_training_options
@overwrite_option
def train(data: tuple[Path, ...], out: Path, overwrite: bool, **option_values: Any) -> None:
    """Learn AUs from a labelled folder, a label table or a database."""
    from wsau_app.datasets import training
    from wsau_app.datasets.training import list_data_warnings
    from wsau_app.learning.model import TOP_AU_COUNT

    options = training.TrainingOptions(**option_values)
    with (
        stage_output(out, overwrite, [*data, *options.input_paths]) as staged_path,
        show_progress() as progress,
    ):
        model, left_out, _ = training.train(data, options, progress)
        model.save(staged_path)
    exit_status = _report_left_out(left_out)
    warnings = list_data_warnings(model.training["expressions"], model.method)
    print_message(f"Note: {warning}" for warning in warnings)
    if model.method == "paper" and len(model.aus) <= TOP_AU_COUNT:
        print_message(
            f"Note: a paper model marks {TOP_AU_COUNT} AUs as present, "
            f"and this model has only {len(model.aus)}; use --top-k."
        )
    if omitted_aus := [format_au(au) for au in option_values["aus"] if au not in model.aus]:
        print_message(
            f"Note: the data has no examples of {', '.join(omitted_aus)}, so the model omits it."
        )
    au_codes = " ".join(map(format_au, model.aus))
    print_message(f"Saved {out}: {au_codes}, from {model.training['faces']} faces")
    sys.exit(exit_status)


@click.command()
@click.argument("data", type=Path)
@click.option("--model", metavar="FILE", help="Test this model as it is, such as `default`.")
@click.option(
    "--train-on", type=Path, metavar="DATA", help="Train on other data, and test on DATA."
)
@_add_training_options
@click.option("--folds", type=click.IntRange(min=2), default=5, metavar="N", help="Folds (5).")
@click.option(
    "--repeats",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="Runs to average (10 if semi-supervised).",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def evaluate(
    data: Path,
    model: str | None,
    train_on: Path | None,
    folds: int,
    repeats: int | None,
    as_json: bool,
    **option_values: Any,
) -> None:
    """Measure a model, or a way of training, on labelled data."""
    from wsau_app.cli.reports import format_evaluation_report
    from wsau_app.datasets import training

    options = training.TrainingOptions(**option_values)
    loaded_model = training.resolve_model(model) if model else None
    with show_progress() as progress:
        report, left_out = training.evaluate(
            data, options, loaded_model, train_on, folds, repeats, progress
        )
    exit_status = _report_left_out(left_out)
    report["left_out"] = left_out.format_lines()
    click.echo(json.dumps(report, indent=2) if as_json else format_evaluation_report(report))
    sys.exit(exit_status)


@click.command()
@click.argument("model", default="default")
def info(model: str) -> None:
    """Show a model's AUs, method, training data and measured quality."""
    from wsau_app.cli.reports import format_model_info
    from wsau_app.learning.model import load_model

    click.echo(format_model_info(model, load_model(model)))
