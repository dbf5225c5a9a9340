"""The reasons to withhold each face region. `analysis.scoring` applies them to the AUs."""

from collections.abc import Iterator

import numpy as np

from wsau_app.analysis.measures.measure import ColumnSpec, Measure
from wsau_app.core.arrays import FloatArray
from wsau_app.core.facs import FACE_REGIONS, WITHHOLDING_REASONS, list_withheld_labels
from wsau_app.core.options import ExportOptions
from wsau_app.learning.model import Model
from wsau_app.recording.recording import Recording
from wsau_app.storage.csv_text import TEXT_FORMAT, ColumnGroup
from wsau_app.vision.face import Face
from wsau_app.vision.visibility import compute_withholding_scores

_HOLD_S = 0.3


class Visibility(Measure):
    def declare_columns(self, model: Model) -> Iterator[ColumnSpec]:
        shape = len(WITHHOLDING_REASONS), len(FACE_REGIONS)
        yield ColumnSpec("withholding_scores", shape, temporal_filter=_apply_hysteresis)

    def measure(self, face: Face, model: Model) -> Iterator[FloatArray]:
        yield compute_withholding_scores(face)

    def build_table_columns(
        self, recording: Recording, options: ExportOptions
    ) -> Iterator[ColumnGroup]:
        is_withheld = recording["withholding_scores"] > 0
        labels = np.full(len(recording), "", object)
        for row in np.flatnonzero(is_withheld.any((1, 2))):
            labels[row] = " ".join(list_withheld_labels(is_withheld[row], recording.aus))
        yield ColumnGroup(["withheld"], TEXT_FORMAT, labels)


def _apply_hysteresis(previous: FloatArray, current: FloatArray, elapsed_s: float) -> FloatArray:
    """Withhold a face region once its score is above 0, until it is at most -1 for `_HOLD_S`.

    While the region is withheld, the value is the remaining time in seconds.
    """
    remaining_s = np.where(current > -1, _HOLD_S, np.minimum(previous, _HOLD_S) - elapsed_s)
    is_still_withheld = (previous > 0) & (remaining_s > 0)
    return np.where(current > 0, _HOLD_S, np.where(is_still_withheld, remaining_s, current))
