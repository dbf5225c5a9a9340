"""The model's score for each AU, overall and on each side of the face."""

from collections.abc import Iterator

import numpy as np

from wsau_app.analysis.measures.measure import ColumnSpec, Measure, mask_faceless_rows
from wsau_app.analysis.smoothing import create_adaptive_filter
from wsau_app.core.arrays import FloatArray
from wsau_app.core.facs import SIDED_AUS, format_au
from wsau_app.core.options import ExportOptions
from wsau_app.learning.model import Model, compute_presence, compute_strengths, select_top_aus
from wsau_app.recording.recording import Recording
from wsau_app.storage.csv_text import INTEGER_FORMAT, TEXT_FORMAT, ColumnGroup
from wsau_app.vision.face import Face
from wsau_app.vision.features.compute import compute_features_and_asymmetry
from wsau_app.vision.geometry import is_pose_reliable

_SCORE_FILTER = create_adaptive_filter(step_scale=0.45)  # in score units; above the mesh's jitter


class ActionUnits(Measure):
    def declare_columns(self, model: Model) -> Iterator[ColumnSpec]:
        # Before baselines and thresholds, which `analysis.scoring` applies.
        yield ColumnSpec("linear_scores", (len(model.aus),), temporal_filter=_SCORE_FILTER)
        # Added to `linear_scores` for the person's left side, and subtracted for their right.
        yield ColumnSpec("asymmetry", (len(model.aus),), temporal_filter=_SCORE_FILTER)

    def measure(self, face: Face, model: Model) -> Iterator[FloatArray]:
        features, asymmetry = compute_features_and_asymmetry(face, model.layout)
        yield model.compute_linear_scores(features)
        yield model.compute_linear_scores(asymmetry) - model.bias / model.scales

    def build_table_columns(
        self, recording: Recording, options: ExportOptions
    ) -> Iterator[ColumnGroup]:
        scores = recording["scores"]
        au_names = [format_au(au) for au in recording.aus]
        yield ColumnGroup(au_names, ".4f", compute_strengths(scores))
        presence = compute_presence_flags(scores, options)
        yield ColumnGroup([f"{name}_present" for name in au_names], INTEGER_FORMAT, presence)
        top_aus = [" ".join(map(format_au, aus)) for aus in select_top_aus(scores, recording.aus)]
        yield ColumnGroup(["top5"], TEXT_FORMAT, np.array(top_aus, object))
        yaw, pitch, _ = recording["pose"].T
        is_reliable = mask_faceless_rows(recording, is_pose_reliable(yaw, pitch))
        yield ColumnGroup(["pose_reliable"], INTEGER_FORMAT, is_reliable)
        has_baseline = mask_faceless_rows(recording, recording["baseline"])
        yield ColumnGroup(["baseline"], INTEGER_FORMAT, has_baseline)


class Sides(Measure):
    def build_table_columns(
        self, recording: Recording, options: ExportOptions
    ) -> Iterator[ColumnGroup]:
        if options.sides and (aus := [au for au in recording.aus if au in SIDED_AUS]):
            scores = recording["sides"][:, [recording.aus.index(au) for au in aus]]
            names = [f"{format_au(au)}_{side}" for au in aus for side in ("left", "right")]
            yield ColumnGroup(names, ".4f", compute_strengths(scores).reshape(-1, len(names)))


def compute_presence_flags(scores: FloatArray, options: ExportOptions) -> FloatArray:
    """1 for present, 0 for absent, NaN for not measured."""
    return np.where(np.isnan(scores), np.nan, compute_presence(scores, options.top_k))
