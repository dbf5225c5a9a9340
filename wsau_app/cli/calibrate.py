"""The `wsau calibrate` command."""

from pathlib import Path

import click

from wsau_app.cli.console import print_message
from wsau_app.cli.options import overwrite_option, stage_output, video_stream_option


@click.command()
@click.argument("source", metavar="INPUT")
@click.option("-o", "--out", required=True, type=Path, metavar="FILE", help="Where to save it.")
@click.option(
    "--start", type=click.FloatRange(min=0), default=0, metavar="S", help="From this second."
)
@click.option("--end", type=click.FloatRange(min=0), metavar="S", help="Up to this second.")
@click.option(
    "--face", type=click.IntRange(min=0), metavar="ID", help="This face_id, not the main face."
)
@video_stream_option
@overwrite_option
def calibrate(
    source: str,
    out: Path,
    start: float,
    end: float | None,
    face: int | None,
    video_stream: int | None,
    overwrite: bool,
) -> None:
    """Save a person's resting face, from a picture, a video or camera:N."""
    from wsau_app.analysis import calibration
    from wsau_app.learning.model import load_model

    with stage_output(out, overwrite, [Path(source)]) as staged_path:
        baseline = calibration.calibrate(source, start, end, face, video_stream)
        model = load_model()
        baseline.save(staged_path)
    print_message(f"Saved the baseline of {baseline.frame_count} frame(s) to {out}")
    if warnings := calibration.describe_baseline_warnings(baseline, model):
        print_message(warnings)
