"""The published method: Wang, Peng, Chen and Ji (2018), doi:10.1109/TCYB.2018.2868194."""

import numpy as np

from wsau_app.core.errors import WsauError
from wsau_app.core.progress import ProgressCallback, ProgressUpdate
from wsau_app.learning.config import TrainingConfig
from wsau_app.learning.cues import symmetrize_points
from wsau_app.learning.examples import Examples
from wsau_app.learning.model import Model
from wsau_app.learning.neutral_statistics import NeutralStatistics
from wsau_app.learning.rank_loss import RankingPairs, compute_pair_loss
from wsau_app.vision.features.blocks import POINTS

_STEP_COUNT = 300
_LEARNING_RATE = 0.04
_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.04
_MIN_STD = 0.03  # standardizing would otherwise amplify the noise of points that barely move

# The keys are part of the model file format.
_SAVED_SETTINGS = {
    "steps": _STEP_COUNT,
    "rate": _LEARNING_RATE,
    "momentum": _MOMENTUM,
    "decay": _WEIGHT_DECAY,
    "min_spread": _MIN_STD,
}


def train_paper(examples: Examples, config: TrainingConfig, progress: ProgressCallback) -> Model:
    base_model = config.start_from
    layout = config.layout
    features = examples.features
    if base_model:
        aus = config.aus or base_model.aus
    else:
        aus = _select_ranked_aus(examples, config, config.aus or config.knowledge.aus)
    groups = build_ranking_pairs(examples, config, aus)

    # A face and its mirror image have the same labels, so both sides get the same weights.
    points = symmetrize_points(features.get_block(POINTS))
    training_points = points[np.unique(np.concatenate([pairs.face_indices for pairs in groups]))]
    mean = training_points.mean(0)
    std = np.maximum(training_points.std(0), _MIN_STD)
    design = np.column_stack([(points - mean) / std, np.ones(len(points), np.float32)])

    weights, bias = config.get_initial_weights(aus)
    initial_scores = features.select_values(layout) @ weights.T + bias
    weight_decay = _WEIGHT_DECAY
    if base_model:
        # Regularize towards the base model, more strongly when there are fewer faces.
        weight_decay += 10 / (len(training_points) + 5)
    rng = np.random.default_rng(config.seed)
    coefficients = rng.normal(0, 0.01, (design.shape[1], len(aus))).astype(np.float32)
    velocity = np.zeros_like(coefficients)
    for step in range(_STEP_COUNT):
        loss, score_gradient = compute_pair_loss(initial_scores + design @ coefficients, groups)
        gradient = design.T @ score_gradient + weight_decay * coefficients
        velocity = _MOMENTUM * velocity - _LEARNING_RATE * gradient
        coefficients += velocity
        progress(ProgressUpdate("Learning", step + 1, _STEP_COUNT, loss))
    weights[:, layout[POINTS]] += symmetrize_points(coefficients[:-1].T / std)
    bias += coefficients[-1] - (mean / std) @ coefficients[:-1]

    if base_model:
        statistics = base_model.neutral_statistics
    else:
        faces = features[examples.is_neutral] if examples.is_neutral.any() else features
        statistics = NeutralStatistics.from_face_average(faces.select_blocks(layout))
    scale = (features.select_values(layout) @ weights.T + bias).std(1).mean() or 1
    return Model(
        method="paper",
        aus=aus,
        knowledge=config.knowledge,
        layout=layout,
        weights=weights,
        bias=bias,
        scales=np.full(len(aus), scale, np.float32),
        neutral_statistics=statistics,
        settings=dict(_SAVED_SETTINGS),
    )


def build_ranking_pairs(
    examples: Examples, config: TrainingConfig, aus: tuple[int, ...]
) -> list[RankingPairs]:
    """The pairs of (1 - alpha) L_weak + alpha L_full. Each term is a mean over its faces."""
    groups = []
    is_visible = ~examples.compute_withheld_mask(aus)

    # The last expression is neutral, which forms no pair.
    expression_weights = examples.expression_fractions[:, :-1] * examples.weights[:, None]
    if config.alpha < 1 and expression_weights.any():
        expression_weights *= (1 - config.alpha) / expression_weights.sum()
        ranking_masks = config.knowledge.compute_ranking_mask(aus)
        for face_weights, ranking_mask in zip(expression_weights.T, ranking_masks, strict=True):
            face_indices = np.flatnonzero(face_weights)
            both_visible = is_visible[face_indices, :, None] & is_visible[face_indices, None, :]
            weights = face_weights[face_indices, None] * both_visible[:, ranking_mask]
            groups.append(RankingPairs.from_ranking_mask(face_indices, ranking_mask, weights))

    labels = np.where(is_visible, examples.select_au_labels(aus), np.nan)
    is_present = labels == 1
    is_absent = labels == 0
    face_indices = np.flatnonzero(is_present.any(1) & is_absent.any(1))
    if config.alpha > 0 and len(face_indices):
        present_over_absent = is_present[face_indices, :, None] & is_absent[face_indices, None, :]
        ranking_mask = present_over_absent.any(0)
        weights = present_over_absent[:, ranking_mask] * (config.alpha / len(face_indices))
        groups.append(RankingPairs.from_ranking_mask(face_indices, ranking_mask, weights))

    groups = [pairs for pairs in groups if len(pairs.face_indices) and pairs.differences.size]
    if not groups:
        raise WsauError("no label ranks one AU above another, so there are no pairs to train on")
    return groups


def _select_ranked_aus(
    examples: Examples, config: TrainingConfig, aus: tuple[int, ...]
) -> tuple[int, ...]:
    """The `aus` that occur in some pair. Any other would keep its random initial weights."""
    groups = build_ranking_pairs(examples, config, aus)
    differences = np.hstack([pairs.differences for pairs in groups])
    return tuple(au for au, row in zip(aus, differences, strict=True) if row.any())
