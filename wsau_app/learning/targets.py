"""The soft targets of the `anatomy` method: the probability of each AU in each face."""

from typing import NamedTuple

import numpy as np

from wsau_app.core.arrays import FloatArray
from wsau_app.learning.config import TrainingConfig
from wsau_app.learning.cues import load_anatomy
from wsau_app.learning.examples import Examples
from wsau_app.learning.knowledge import Knowledge
from wsau_app.learning.rank_loss import logit, sigmoid
from wsau_app.vision.features.blocks import POINTS

_UNLISTED_AU_PROBABILITY = 0.03
_NEUTRAL_AU_PROBABILITY = 0.01
_NEUTRAL_CLASS_WEIGHT = 2.0
_CLASS_PSEUDOCOUNT = 25  # in faces; keeps a single image from getting the weight of a whole class
_FULL_WEIGHT_LABEL_COUNT = 50
_CALIBRATION_STEP_COUNT = 20
_CALIBRATION_RIDGE = 0.5


class AuTargets(NamedTuple):
    probabilities: FloatArray
    """Face x AU: the probability that the AU ranks above neutral."""
    weights: FloatArray
    """Face x AU; each column sums to at most 1."""


def create_targets(
    examples: Examples,
    config: TrainingConfig,
    aus: tuple[int, ...],
    point_deviations: FloatArray,
    extra_log_odds: FloatArray | float = 0,
) -> AuTargets:
    """Combine the expression's priors, the face's geometry and any AU labels.

    `point_deviations` are the point features minus those of the mean neutral face.
    `extra_log_odds` (face x AU) is further evidence.
    """
    anatomy = load_anatomy()
    measures = _subtract_subject_baselines(point_deviations @ anatomy.measures.T, examples)
    points = examples.features.get_block(POINTS)
    geometric_log_odds = [anatomy.compute_evidence(au, points, measures) for au in aus]
    evidence = extra_log_odds + np.column_stack(geometric_log_odds)
    labels = examples.select_au_labels(aus)
    fractions = examples.expression_fractions
    prior_log_odds = logit(_compute_prior_probabilities(config.knowledge, aus))
    prior_log_odds = _calibrate_log_odds(prior_log_odds, fractions, evidence, labels)
    pseudo_labels = sigmoid(logit(fractions @ sigmoid(prior_log_odds)) + evidence)

    class_weights = 1 / (fractions.sum(0) + _CLASS_PSEUDOCOUNT)
    class_weights[-1] *= _NEUTRAL_CLASS_WEIGHT
    balance = np.where(examples.has_expression, fractions @ class_weights, class_weights.min())
    face_weights = examples.weights * balance

    weak_weights = (face_weights * examples.has_expression)[:, None]
    weak_weights = (1 - config.alpha) * weak_weights / (weak_weights.sum() or 1)
    is_labelled = np.isfinite(labels)
    # A few AU labels must not weigh as much as all the expression labels together.
    label_counts = is_labelled.sum(0)
    discount = np.minimum(1, label_counts / _FULL_WEIGHT_LABEL_COUNT) if config.alpha < 1 else 1
    full_weights = face_weights[:, None] * is_labelled
    full_weights = config.alpha * discount * full_weights / np.maximum(full_weights.sum(0), 1e-12)

    weights = weak_weights + full_weights
    weighted_labels = weak_weights * pseudo_labels + full_weights * np.nan_to_num(labels)
    probabilities = weighted_labels / np.maximum(weights, 1e-30)
    weights *= ~examples.compute_withheld_mask(aus)
    weights /= np.maximum(weights.sum(0), 1e-12)
    return AuTargets(probabilities.astype(np.float32), weights.astype(np.float32))


def _compute_prior_probabilities(knowledge: Knowledge, aus: tuple[int, ...]) -> FloatArray:
    """Expression x AU, with a last row for neutral."""
    entries = load_anatomy().entries
    similar_aus = [entries.get(au, {}).get("like", au) for au in aus]
    listed = knowledge.compute_probabilities(aus, _UNLISTED_AU_PROBABILITY)
    similar = knowledge.compute_probabilities(similar_aus, _UNLISTED_AU_PROBABILITY)
    priors = np.maximum(listed, similar / 2)
    if knowledge.is_basic:
        spontaneous = [
            [entries.get(au, {}).get("also", {}).get(expression, 0) for au in aus]
            for expression in knowledge.expressions
        ]
        priors = np.maximum(priors, spontaneous)
    return np.vstack([priors, np.full(len(aus), _NEUTRAL_AU_PROBABILITY)])


def _subtract_subject_baselines(measures: FloatArray, examples: Examples) -> FloatArray:
    """Make `measures` relative to each subject's neutral faces, where `examples` has any."""
    subjects, subject_indices = np.unique(examples.subjects, return_inverse=True)
    has_subject = examples.subjects != ""
    is_baseline = examples.is_neutral & has_subject & ~examples.occluded_regions.any(1)
    sums = np.zeros((len(subjects), measures.shape[1]))
    np.add.at(sums, subject_indices[is_baseline], measures[is_baseline])
    counts = np.bincount(subject_indices[is_baseline], minlength=len(subjects))
    baselines = sums / (counts[:, None] + 0.3)
    return np.asarray(measures - baselines[subject_indices])


def _calibrate_log_odds(
    prior_log_odds: FloatArray, fractions: FloatArray, evidence: FloatArray, labels: FloatArray
) -> FloatArray:
    """Fit each expression's log-odds to the AU `labels`, for use on the unlabelled faces."""
    is_labelled = np.isfinite(labels)
    if not is_labelled.any():
        return prior_log_odds
    log_odds = prior_log_odds
    curvature = fractions.T @ is_labelled / 4 + _CALIBRATION_RIDGE
    for _ in range(_CALIBRATION_STEP_COUNT):
        residuals = np.nan_to_num(labels - sigmoid(fractions @ log_odds + evidence))
        gradient = fractions.T @ residuals - _CALIBRATION_RIDGE * (log_odds - prior_log_odds)
        log_odds = log_odds + gradient / curvature
    return log_odds
