"""The options of exports, studies and live recordings."""

from dataclasses import dataclass, field, fields
from typing import NamedTuple

from wsau_app.core.errors import UsageError

FORMATS = {"wsau": "wsau's columns", "openface": "OpenFace 2's columns"}


def _create_flag(caption: str) -> bool:
    """Declare a boolean field, which the command line and the window both offer."""
    return field(default=False, metadata={"caption": caption})


@dataclass(frozen=True)
class ExportOptions:
    """The options of `wsau analyze` that choose columns and files.

    Parameters:
        format: `wsau` or `openface`.
        top_k: Mark this many of the highest AUs as present, not those at the threshold.
        points, sides, expressions: Add these columns to the table.
        events, summary, elan, video: Also write these files for videos.

    Example:
        options = ExportOptions(top_k=3, events=True)
    """

    format: str = "wsau"
    top_k: int | None = None
    points: bool = _create_flag("The 49 points, in the table")
    events: bool = _create_flag("A table of AU events and blinks")
    summary: bool = _create_flag("A summary for each recording")
    elan: bool = _create_flag("The events as an ELAN file")
    video: bool = _create_flag("The video, with results drawn on it")
    sides: bool = _create_flag("Left and right, in the table")
    expressions: bool = _create_flag("Expressions, in the table")

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise UsageError(f"format must be {' or '.join(FORMATS)}, not '{self.format}'")
        if self.top_k is not None and self.top_k < 1:
            raise UsageError(f"top-k must be at least 1, not {self.top_k}")


@dataclass(frozen=True)
class StudyOptions:
    """The options of `wsau study` that say how to read trial logs, and what `change` is from.

    Parameters:
        before_s: `change` is measured from this many seconds before each onset.
        onset: The log's column of onsets; `onset` unless the study table names another.
        duration: Its column of durations or of ends (`*.stopped`), or the seconds of every trial.
        condition: Its column of conditions; `trial_type` unless the study table names another.

    Example:
        options = StudyOptions(onset="image.started", duration=2, condition="valence")
    """

    before_s: float = 1.0
    onset: str = ""
    duration: str | float = ""
    condition: str = ""

    def __post_init__(self) -> None:
        if not 0 <= self.before_s <= 600:
            raise UsageError(
                f"the time before each onset must be from 0 to 600 seconds, not {self.before_s}"
            )
        if self.duration_s is not None and not 0 < self.duration_s < 1e6:
            raise UsageError(f"{self.duration} is no duration for a trial, in seconds")

    @property
    def duration_s(self) -> float | None:
        """None unless `duration` is a number."""
        try:
            return float(str(self.duration).replace(",", "."))
        except ValueError:
            return None


class LiveOptions(NamedTuple):
    """The streams and files that a live recording produces in addition to its table."""

    lsl: bool = False
    markers: str | None = None
    lsl_network: bool = False
    osc: str | None = None
    with_video: bool = False
    with_sound: bool = False


def get_export_flags() -> dict[str, str]:
    """Return the caption of each boolean field of `ExportOptions`, by name."""
    return {flag.name: flag.metadata["caption"] for flag in fields(ExportOptions) if flag.metadata}
