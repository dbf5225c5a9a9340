"""Heatmaps of a model's weights, and of their contributions to one face's score."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wsau_app.core.arrays import FloatArray
from wsau_app.learning.model import Model
from wsau_app.vision.features.blocks import POINTS, Features, Grid


class Heatmap(NamedTuple):
    axis_values: FloatArray
    """49 x (x, y)."""
    points: FloatArray
    """One value for each of the 49 points."""
    cells: dict[Grid, FloatArray]
    """Row x column over both sides of the face, for each appearance block that the AU uses."""
    is_signed: bool

    @property
    def max_magnitude(self) -> float:
        arrays = self.points, *self.cells.values()
        return max(1e-9, *(float(np.abs(array).max()) for array in arrays))


def compute_weight_map(model: Model, au: int) -> Heatmap:
    """How much a typical change at each position changes the score of `au`."""
    # Multiplying by `typical_scale` gives points and cells the same unit.
    weights = Features(model.layout, _compute_score_weights(model, au) * model.layout.typical_scale)
    axis_values = np.abs(weights.get_block(POINTS)).reshape(-1, 2)
    cells = _pool_cells(weights, lambda channels: np.linalg.norm(channels, axis=2))
    return Heatmap(axis_values, np.hypot(*axis_values.T), cells, is_signed=False)


def compute_contribution_map(model: Model, au: int, face: Features) -> Heatmap:
    """Each position's contribution. They sum to the score of `face` minus the neutral score."""
    neutral_face = model.neutral_statistics.predict_neutral_features(face)
    deviations = face.select_values(model.layout) - neutral_face.select_values(model.layout)
    contributions = Features(model.layout, _compute_score_weights(model, au) * deviations)
    axis_values = contributions.get_block(POINTS).reshape(-1, 2)
    cells = _pool_cells(contributions, lambda channels: channels.sum(2))
    return Heatmap(axis_values, axis_values.sum(1), cells, is_signed=True)


def _compute_score_weights(model: Model, au: int) -> FloatArray:
    au_index = model.aus.index(au)
    return np.asarray(model.weights[au_index] / model.scales[au_index])


def _pool_cells(
    values: Features, pool_channels: Callable[[FloatArray], FloatArray]
) -> dict[Grid, FloatArray]:
    """A cell and its mirror image have one weight, so each gets half of the pooled value."""
    left_halves = {
        block.grid: pool_channels(values.get_block(block).reshape(block.grid.shape))
        for block in values.layout
        if block.grid and values.get_block(block).any()
    }
    return {grid: np.vstack([half, half[::-1]]).T / 2 for grid, half in left_halves.items()}
