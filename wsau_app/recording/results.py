"""Per-frame and per-face views of a scored recording."""

from collections.abc import Iterator
from itertools import pairwise
from math import isnan
from typing import Any

import numpy as np

from wsau_app.core.arrays import BoolArray, FloatArray
from wsau_app.core.facs import list_withheld_labels
from wsau_app.core.landmarks import INDICES_IN_68
from wsau_app.learning.expressions import compute_expression_probabilities
from wsau_app.learning.model import compute_presence, compute_strengths, select_top_aus
from wsau_app.recording.recording import Recording
from wsau_app.vision.geometry import Pose
from wsau_app.vision.mesh import Region

_MOUTH_OPENING_AUS = (25, 26, 27)


class FaceResult:
    """One face in one frame. Coordinates are pixels of the upright frame.

    Example:
        for face in analyze_frame("photo.jpg").faces:
            print(face.top5, face.strength(12), face.pose.yaw)
    """

    def __init__(self, recording: Recording, row: int) -> None:
        self._recording = recording
        self._row = row
        self.face_id = int(self["face_id"])
        self.aus = recording.aus
        """The AU of each entry of `scores`, `strengths` and `present`."""

    def __getitem__(self, column: str) -> Any:
        """This face's value in `column` of the recording."""
        return self._recording[column][self._row]

    def __repr__(self) -> str:
        return f"FaceResult(face_id={self.face_id}, top5={self.top5})"

    @property
    def name(self) -> str:
        """The name given in Review, or an empty string."""
        return self._recording.provenance.get_face_name(self.face_id)

    @property
    def box(self) -> tuple[float, float, float, float]:
        """Left, top, width and height."""
        return tuple(self["box"].tolist())

    @property
    def pose(self) -> Pose:
        return Pose(*self["pose"].tolist())

    @property
    def region(self) -> Region:
        """The crop that was measured."""
        return Region(*self["region"].tolist())

    @property
    def points(self) -> FloatArray:
        """The 49 inner points: 49 x (x, y)."""
        return np.asarray(self["landmarks"][INDICES_IN_68])

    @property
    def has_baseline(self) -> bool:
        return bool(self["baseline"])

    @property
    def withheld(self) -> list[str]:
        """Why some AUs are NaN, as the labels of the table's `withheld` column."""
        return list_withheld_labels(self["withholding_scores"] > 0, self.aus)

    @property
    def scores(self) -> FloatArray:
        """0 at the threshold. With an `anatomy` model, a typical neutral face is at -1."""
        return np.asarray(self["scores"])

    @property
    def strengths(self) -> FloatArray:
        """From 0 to 1, with 0.5 at the threshold; NaN for an AU that is withheld."""
        return compute_strengths(self.scores)

    @property
    def present(self) -> BoolArray:
        """False for an AU that is withheld."""
        return compute_presence(self.scores)

    @property
    def top5(self) -> list[int]:
        """The five highest-scoring AUs, present or not, highest first."""
        return select_top_aus(self.scores[None], self.aus)[0]

    @property
    def gaze(self) -> tuple[float, float]:
        """Degrees to the image's right and up; NaN if the eyes are closed or withheld."""
        return tuple(self["gaze"].tolist())

    @property
    def speaking(self) -> bool | None:
        """None in a still image, or if the mouth cannot be read."""
        return None if isnan(self["speaking"]) else bool(self["speaking"])

    @property
    def expressions(self) -> dict[str, float]:
        """The probability of each of the model's expressions; empty if the face cannot be read."""
        row = self._recording.select_rows(slice(self._row, self._row + 1))
        labels = row.provenance.model.knowledge.labels
        probabilities = compute_row_expressions(row)[0].tolist()
        return {
            label: probability
            for label, probability in zip(labels, probabilities, strict=True)
            if not isnan(probability)
        }

    @property
    def expression(self) -> str | None:
        """The most probable of `expressions`. It describes appearance, not emotion."""
        probabilities = self.expressions
        return max(probabilities, key=probabilities.__getitem__, default=None)

    def sides(self, au: int) -> tuple[float, float]:
        """The strength of one AU on the person's own left and right."""
        return tuple(compute_strengths(self["sides"][self.aus.index(au)]).tolist())

    def strength(self, au: int) -> float:
        """The strength of one AU, by its number."""
        return float(self.strengths[self.aus.index(au)])


class FrameResult:
    """One frame, with its faces in order of `face_id`. `time_s` is None for a still image."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        """The rows of this frame only."""
        self.index = int(recording["frame"][0])
        time_s = float(recording["time_s"][0])
        self.time_s = None if isnan(time_s) else time_s
        self.size: tuple[int, int] = tuple(recording["size"][0].tolist())
        """Width and height."""
        rows = np.flatnonzero(recording.has_face).tolist()
        self.faces = tuple(FaceResult(recording, row) for row in rows)

    def __repr__(self) -> str:
        return f"FrameResult(index={self.index}, time_s={self.time_s}, faces={self.faces})"

    def get_face(self, face_id: int | None) -> FaceResult | None:
        return next((face for face in self.faces if face.face_id == face_id), None)


def iter_frame_results(recording: Recording) -> Iterator[FrameResult]:
    for start, stop in pairwise([*recording.frame_starts.tolist(), len(recording)]):
        yield FrameResult(recording.select_rows(slice(start, stop)))


def find_frame_result(recording: Recording, frame_index: int) -> FrameResult | None:
    rows = recording.select_rows(recording.find_frame_rows(frame_index))
    return FrameResult(rows) if rows else None


def compute_row_expressions(recording: Recording) -> FloatArray:
    """Probabilities, row x the model's labels. Mouth opening is ignored during speech."""
    is_ignored = np.outer(recording["speaking"] == 1, np.isin(recording.aus, _MOUTH_OPENING_AUS))
    scores = np.where(is_ignored, np.nan, recording["scores"])
    return compute_expression_probabilities(recording.provenance.model, scores)
