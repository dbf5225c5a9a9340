"""The base class of the writers of companion files, which accompany an AU table."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

from wsau_app.recording.recording import Provenance, Recording


class CompanionWriter(ABC):
    """One instance is created for each video."""

    SUFFIX: ClassVar[str]
    """Replaces the table's `.csv` suffix."""
    IS_SHARED: ClassVar[bool] = False
    """Whether all the videos of a table append to one file."""

    def __init__(self, path: Path, provenance: Provenance) -> None:
        self.path = path
        self.provenance = provenance

    @abstractmethod
    def write(self, chunk: Recording) -> None: ...

    @abstractmethod
    def finish(self) -> None: ...

    def close(self) -> None:  # noqa: B027
        """Close any open file, whether or not `finish` was called."""

    @classmethod
    def get_path(cls, table_path: Path, video_name: str = "") -> Path:
        """`video_name` distinguishes the table's videos, and is empty if it has only one."""
        infix = f".{video_name}" if video_name and not cls.IS_SHARED else ""
        return table_path.with_name(f"{table_path.stem}{infix}{cls.SUFFIX}")
