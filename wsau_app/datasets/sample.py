"""One image and its labels."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Sample:
    path: Path
    votes: Mapping[str, float] = field(default_factory=dict)
    """By expression: one entry for a label, several for raters' votes, none for no label."""
    subject: str = ""
    clip: str = ""
    aus: Mapping[int, bool] = field(default_factory=dict)
    """Present or absent; an unlisted AU is unknown."""
    landmarks_path: Path | None = None
    """The landmark file that a database provides for the image."""

    @property
    def expression(self) -> str:
        return max(self.votes, key=self.votes.__getitem__, default="")


def create_votes(expression: str) -> dict[str, float]:
    return {expression: 1.0} if expression else {}


def infer_clip_name(path: Path) -> str:
    """The clip of a video frame named like `interview_frame0042.png`, or '' for other names."""
    match = re.fullmatch(r"(.*?)[ _-]*frame[ _-]*\d+", path.stem, re.IGNORECASE)
    return (match[1] or path.parent.name) if match else ""
