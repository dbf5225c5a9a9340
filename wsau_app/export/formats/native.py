"""The AU table in wsau's native columns."""

import re
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

from wsau_app.analysis.measures import registry
from wsau_app.core.options import ExportOptions
from wsau_app.recording.recording import Recording
from wsau_app.storage.csv_text import ColumnGroup

COLUMN_ORDER = (
    "source|frame|time_s|face_id|success|box_[xywh]|yaw|pitch|roll",
    r"AU(?!14|16|18)\d\d",
    r"AU(?!14|16|18)\d\d_present",
    "top5|pose_reliable|baseline",
    r"[xy]_\d+",
    "clock",
    r"AU\d\d",
    r"AU\d\d_present",
    "withheld",
    "gaze_(yaw|pitch)",
    "speaking",
    r"AU\d\d_(left|right)",
    "expression(_.*)?",
    ".*",
)
"""Columns sort by their first matching pattern. Scripts index by position, so only append."""


def build_native_columns(recording: Recording, options: ExportOptions) -> list[ColumnGroup]:
    ranked_groups = []
    for measure in registry.MEASURES:
        for group in measure.build_table_columns(recording, options):
            runs = _split_by_rank(tuple(group.names))
            for rank, run in runs:
                values = group.values if len(runs) == 1 else group.values[:, run]
                ranked_groups.append((rank, ColumnGroup(group.names[run], group.format, values)))
    return [group for _, group in sorted(ranked_groups, key=itemgetter(0))]


@lru_cache
def _split_by_rank(names: tuple[str, ...]) -> list[tuple[int, slice]]:
    """The runs of adjacent names that match the same pattern, each with that pattern's index."""
    runs = []
    start = 0
    for rank, members in groupby(names, _find_rank):
        stop = start + len(list(members))
        runs.append((rank, slice(start, stop)))
        start = stop
    return runs


def _find_rank(name: str) -> int:
    matches = (re.fullmatch(pattern, name, re.DOTALL) for pattern in COLUMN_ORDER)
    return next(rank for rank, match in enumerate(matches) if match)
