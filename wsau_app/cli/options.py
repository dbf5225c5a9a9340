"""Options and checks that several commands share."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from wsau_app.core.errors import UsageError
from wsau_app.media.sources import is_media
from wsau_app.storage.files import StagedFiles, check_not_existing, check_not_inputs

overwrite_option = click.option("--overwrite", is_flag=True, help="Replace existing results.")
model_option = click.option(
    "--model", default="default", metavar="FILE", help="A model file, `default` or `paper`."
)
workers_option = click.option(
    "--workers", type=click.IntRange(1, 1024), metavar="N", help="Cores to use (all)."
)
scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
video_stream_option = click.option(
    "--video-stream", type=click.IntRange(min=0), metavar="N", help="Which of a file's, from 0."
)


@contextmanager
def stage_output(path: Path, overwrite: bool, inputs: Sequence[Path | None]) -> Iterator[Path]:
    """Check that writing `path` loses no data, yield a staging path, and commit it on success."""
    if is_media(path) or path.suffix.lower() == ".csv":
        raise UsageError(
            f"{path}: {path.suffix} is the suffix of an image, video or table; choose another name"
        )
    check_not_inputs([path], inputs)
    target = path.resolve()  # write through a symbolic link instead of replacing it
    # Any file in an input directory may hold labels, except a model or baseline (a zip archive).
    is_in_input_directory = any(
        input_path.resolve() in target.parents for input_path in filter(None, inputs)
    )
    if is_in_input_directory and target.is_file() and not zipfile.is_zipfile(target):
        raise UsageError(f"{path}: is in an input directory, and would be overwritten")
    check_not_existing([path], overwrite)
    with StagedFiles(target) as files:
        yield files.stage(target)
        files.commit([target] if overwrite else [])
