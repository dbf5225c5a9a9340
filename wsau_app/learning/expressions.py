"""Inferring a face's expression from its AU scores, with a naive Bayes classifier."""

import numpy as np

from wsau_app.core.arrays import FloatArray
from wsau_app.learning.examples import Examples
from wsau_app.learning.knowledge import Knowledge
from wsau_app.learning.model import Model
from wsau_app.learning.rank_loss import sigmoid

_UNLISTED_AU_PROBABILITY = 0.06
_SIGMOID_SLOPE = 1.7
_SCORE_OFFSET = 0.1  # an AU just below its threshold is still evidence for an expression
_PRIOR_PSEUDOCOUNT = 5  # the weight of the prior profile, in images


def compute_expression_probabilities(
    model: Model, scores: FloatArray, knowledge: Knowledge | None = None
) -> FloatArray:
    """Face x `knowledge.labels`, each row summing to 1, assuming independent AUs.

    A withheld AU is ignored. A face with at least half of its AUs withheld gets NaN.
    """
    knowledge = knowledge or model.knowledge
    # The knowledge describes posed expressions, and the training images spontaneous ones.
    priors = _compute_prior_profiles(model, knowledge)
    expected = (priors + _merge_profiles(model, knowledge, model)) / 2
    observed = _compute_au_probabilities(model, scores)
    present_terms = np.nan_to_num(observed) @ np.log(expected.T)
    absent_terms = np.nan_to_num(1 - observed) @ np.log1p(-expected.T)
    log_likelihoods = present_terms + absent_terms
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(-1, keepdims=True))
    probabilities = likelihoods / likelihoods.sum(-1, keepdims=True)
    is_readable = np.isfinite(scores).mean(-1, keepdims=True) > 0.5
    return np.asarray(np.where(is_readable, probabilities, np.nan))


def measure_profiles(
    model: Model, examples: Examples, base_model: Model | None
) -> dict[str, list[float]]:
    """By expression: how often `model` detects each AU in `examples`."""
    is_visible = ~examples.compute_withheld_mask(model.aus)
    face_weights = examples.expression_fractions.T**2
    probabilities = _compute_au_probabilities(model, model.compute_scores(examples.features))
    detections = face_weights @ (probabilities * is_visible)
    totals = face_weights @ is_visible
    priors = _merge_profiles(model, model.knowledge, base_model or model)
    profiles = (detections + _PRIOR_PSEUDOCOUNT * priors) / (totals + _PRIOR_PSEUDOCOUNT)
    return dict(zip(model.knowledge.labels, profiles.round(4).tolist(), strict=True))


def _compute_au_probabilities(model: Model, scores: FloatArray) -> FloatArray:
    return sigmoid(_SIGMOID_SLOPE * (scores * model.scales + _SCORE_OFFSET))


def _compute_prior_profiles(model: Model, knowledge: Knowledge) -> FloatArray:
    """`knowledge.labels` x `model.aus`."""
    priors = knowledge.compute_probabilities(model.aus, _UNLISTED_AU_PROBABILITY).clip(0.05, 0.95)
    neutral_row = np.full(len(model.aus), _UNLISTED_AU_PROBABILITY)
    return np.vstack([priors, neutral_row])


def _merge_profiles(model: Model, knowledge: Knowledge, source_model: Model) -> FloatArray:
    """`knowledge.labels` x `model.aus`: the profile in `source_model`, or else the prior."""
    profiles = _compute_prior_profiles(model, knowledge)
    au_indices = [source_model.aus.index(au) for au in model.aus]
    for row, label in zip(profiles, knowledge.labels, strict=True):
        if label in source_model.profiles:
            row[:] = np.take(source_model.profiles[label], au_indices)
    return profiles
