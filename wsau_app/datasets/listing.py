"""Listing the samples of a directory, a label table or a database."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from wsau_app.core.errors import WsauError
from wsau_app.datasets.databases import list_database_samples
from wsau_app.datasets.label_table import LABELS_FILE_NAME, LabelTable
from wsau_app.datasets.sample import Sample, create_votes, infer_clip_name
from wsau_app.learning.knowledge import STANDARD_EXPRESSIONS, normalize_expression_name
from wsau_app.media.sources import IMAGE_SUFFIXES, find_files
from wsau_app.storage.sheets import WORKBOOK_SUFFIXES

MAX_IMAGES = 200_000


def list_samples(
    data: Path,
    expressions: Collection[str],
    read_aus: bool = True,
    table_path: Path | None = None,
    on_unused_column: Callable[[str], None] = lambda _: None,
) -> list[Sample]:
    """The rows of the label table `data`, or the images in the directory `data`.

    Labels come from the first of these that lists the image: the external table at `table_path`,
    the directory's label tables, and the database's files or the subdirectory names. An image that
    one table lists twice is returned twice. A listed image that does not exist is returned too.
    """
    data = Path(os.path.normpath(data))
    if not data.exists():
        raise WsauError(f"{data}: No such file or directory")
    table_paths = list_label_tables(data) if data.is_dir() else [data]
    if table_path:
        table_paths.insert(0, table_path)
    sources = []
    for path in dict.fromkeys(table_paths):
        if path.is_file():
            rows = LabelTable.read(path).iter_samples(expressions, read_aus, on_unused_column)
            sources.append([sample for _, sample in rows])
    if data.is_dir():
        sources.append(list_database_samples(data) or list_directory_samples(data, expressions))

    samples: list[Sample] = []
    for source in sources:
        listed_paths = {sample.path.absolute() for sample in samples}
        samples += [sample for sample in source if sample.path.absolute() not in listed_paths]
    if len(samples) > MAX_IMAGES:
        raise WsauError(f"{data}: {len(samples):,} images exceed the limit of {MAX_IMAGES:,}")
    return samples


def list_directory_samples(directory: Path, expressions: Collection[str]) -> list[Sample]:
    """Every image, labelled by the subdirectory that names an expression, at any depth."""
    known_labels = {*expressions, *STANDARD_EXPRESSIONS}
    votes_by_parent: dict[Path, dict[str, float]] = {}
    samples = []
    for path in find_files(directory, IMAGE_SUFFIXES):
        parent = path.parent
        if parent not in votes_by_parent:
            names = list(map(normalize_expression_name, parent.relative_to(directory).parts))
            labels = dict.fromkeys(name for name in names if name in known_labels)
            # `anger/happy/` is ambiguous. Its joined label is unknown, so training excludes it.
            votes_by_parent[parent] = create_votes("/".join(labels or names[:1]))
        samples.append(Sample(path, votes_by_parent[parent], clip=infer_clip_name(path)))
    return samples


def list_label_tables(directory: Path) -> list[Path]:
    """The label tables in `directory`, in order of precedence."""
    csv_paths = _glob_label_tables(directory, [".csv"])
    return [*csv_paths[:1], *_glob_label_tables(directory, WORKBOOK_SUFFIXES)]


def find_label_table(directory: Path) -> Path:
    """The path of the directory's `labels.csv` in any letter case. It need not exist."""
    csv_paths = _glob_label_tables(directory, [".csv"])
    return csv_paths[0] if csv_paths else directory / LABELS_FILE_NAME


def _glob_label_tables(directory: Path, suffixes: Collection[str]) -> list[Path]:
    paths = sorted(directory.glob("[lL][aA][bB][eE][lL][sS].*"))
    return [path for path in paths if len(path.suffixes) == 1 and path.suffix.lower() in suffixes]
