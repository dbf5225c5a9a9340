"""A recording: columns, annotations and provenance."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wsau_app.core.arrays import BoolArray, FloatArray, IntArray
from wsau_app.learning.model import Model
from wsau_app.media.sources import Source
from wsau_app.recording.corrections import Mark, PersonCorrections

type StructuredArray = NDArray[np.void]
"""A structured array with one field for each column."""
type Chunks = Generator[Recording]
"""The consecutive chunks of one recording."""

NO_FACE = -1
FRAME_COLUMNS = [
    ("frame", "i8"),
    ("time_s", "f8"),  # NaN for a still image
    ("size", "i4", 2),
    ("clock", "f8"),  # a camera's capture time as a Unix timestamp, or else NaN
    ("face_id", "i4"),
]
_ROWS_PER_CHUNK = 2048

# Values of `Annotation.kind`.
DAMAGE = "damage"  # the video could not be decoded to its end
PROBLEM = "problem"  # any other failure
NOTE = "note"  # information only


class Annotation(NamedTuple):
    """A message about an interval of a recording."""

    onset_s: float
    duration_s: float
    kind: str
    text: str


@dataclass(frozen=True, eq=False)
class Provenance:
    """A recording's source, model and corrections. All of its chunks share this object."""

    source: Source
    model: Model
    people: Mapping[int, PersonCorrections] = field(default_factory=dict)
    """By `face_id`: the people whom a coder has named or corrected."""
    marks: Sequence[Mark] = ()
    baseline_names: Mapping[int | None, str] = field(default_factory=dict)
    """The name of each baseline, by `face_id`, with None for the main face."""

    def get_face_name(self, face_id: int) -> str:
        return self.people[face_id].name if face_id in self.people else ""


@dataclass(frozen=True, eq=False)
class Recording:
    """The measurements of a video, an image or a camera stream, or a chunk of whole frames.

    There is one row per face per frame, and one for a frame with no face. The columns are
    `FRAME_COLUMNS` and those that the measures declare, which are NaN where there is no face.
    """

    columns: Mapping[str, NDArray[Any]]
    provenance: Provenance
    annotations: tuple[Annotation, ...] = ()

    @classmethod
    def from_array(cls, array: StructuredArray, provenance: Provenance) -> Recording:
        return cls({name: array[name] for name in array.dtype.names or ()}, provenance)

    def __len__(self) -> int:
        """The number of rows."""
        return len(self["frame"])

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    @property
    def aus(self) -> tuple[int, ...]:
        return self.provenance.model.aus

    @property
    def has_face(self) -> BoolArray:
        return np.asarray(self["face_id"] != NO_FACE)

    @property
    def face_ids(self) -> list[int]:
        return np.unique(self["face_id"][self.has_face]).tolist()  # type: ignore[no-any-return]

    @property
    def frame_starts(self) -> IntArray:
        """The first row of each frame."""
        return np.flatnonzero(np.diff(self["frame"], prepend=self["frame"][:1] - 1))

    @property
    def times(self) -> FloatArray:
        """Each frame's time."""
        return np.asarray(self["time_s"][self.frame_starts])

    @property
    def problems(self) -> list[str]:
        return self._format_messages(DAMAGE, PROBLEM)

    @property
    def notes(self) -> list[str]:
        return self._format_messages(NOTE)

    def select_rows(self, rows: slice | BoolArray | IntArray) -> Recording:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Recording(columns, self.provenance)

    def iter_chunks(self) -> Iterator[Recording]:
        """Yield chunks of whole frames, to bound the memory used to process a long recording."""
        bounds = [0, *self.frame_starts[_ROWS_PER_CHUNK::_ROWS_PER_CHUNK].tolist(), len(self)]
        return (self.select_rows(slice(start, stop)) for start, stop in pairwise(bounds))

    def select_columns(self, names: Iterable[str]) -> Recording:
        """Copy the columns in `names`, so that the memory of the others can be freed."""
        return replace(self, columns={name: np.array(self[name]) for name in names})

    def drop_column(self, name: str) -> Recording:
        return self.select_columns(other for other in self.columns if other != name)

    def find_frame_rows(self, frame_index: int) -> slice:
        return slice(*np.searchsorted(self["frame"], (frame_index, frame_index + 1)).tolist())

    def with_columns(self, **columns: NDArray[Any]) -> Recording:
        return replace(self, columns={**self.columns, **columns})

    def create_message_chunk(self, *messages: str, kind: str = PROBLEM) -> Recording:
        """A chunk with no rows, which follows this one and has `messages` as annotations."""
        end_s = float(np.nan_to_num(self["time_s"][-1])) if len(self) else 0.0
        annotations = tuple(Annotation(end_s, 0, kind, message) for message in messages)
        return replace(self.select_rows(slice(0)), annotations=annotations)

    def to_array(self) -> StructuredArray:
        fields = [(name, column.dtype, column.shape[1:]) for name, column in self.columns.items()]
        array = np.empty(len(self), fields)
        for name, column in self.columns.items():
            array[name] = column
        return array

    def _format_messages(self, *kinds: str) -> list[str]:
        prefix = self.provenance.source.path or self.provenance.source.label
        return [
            f"{prefix}: {annotation.text}"
            for annotation in self.annotations
            if annotation.kind in kinds
        ]


def concatenate_chunks(chunks: Sequence[Recording]) -> Recording:
    first = chunks[0]
    columns = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in first.columns}
    annotations = tuple(annotation for chunk in chunks for annotation in chunk.annotations)
    return Recording(columns, first.provenance, annotations)


def read_chunks(
    stream: IO[bytes], provenance: Provenance, dtype: np.dtype[np.void]
) -> Iterator[Recording]:
    """Yield chunks of whole frames from `stream`, which has the raw bytes of rows of `dtype`."""
    pending = b""
    while data := stream.read(_ROWS_PER_CHUNK * dtype.itemsize):
        rows = np.frombuffer(pending + data, dtype)
        last_frame_start = int(np.searchsorted(rows["frame"], rows["frame"][-1]))
        pending = rows[last_frame_start:].tobytes()  # the next read may have more of its faces
        if last_frame_start:
            yield Recording.from_array(rows[:last_frame_start], provenance)
    yield Recording.from_array(np.frombuffer(pending, dtype), provenance)
