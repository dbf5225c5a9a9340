"""Minimizing the neutral rank loss over linear scores, with L-BFGS."""

import numpy as np
from threadpoolctl import threadpool_limits

from wsau_app.core.arrays import FloatArray
from wsau_app.core.progress import ProgressCallback, ProgressUpdate
from wsau_app.learning.rank_loss import compute_neutral_rank_loss
from wsau_app.learning.targets import AuTargets

_MAX_ITERATIONS = 60


def minimize_neutral_rank_loss(
    design: FloatArray,
    initial_scores: FloatArray,
    targets: AuTargets,
    prior_scales: FloatArray,
    ridge: float,
    penalize_bias: bool,
    progress: ProgressCallback,
) -> tuple[FloatArray, FloatArray]:
    """Fit the weights (design column x AU) and biases of a term added to `initial_scores`.

    The penalty is `ridge` / 2 times the square of each weight, in units of its `prior_scales`
    entry. With `penalize_bias`, it also applies to each bias.
    """
    from scipy.optimize import minimize  # slow to import, and analysis never needs it

    center = np.zeros_like(design[0]) if penalize_bias else targets.weights.mean(1) @ design
    penalties = np.full((len(prior_scales) + 1, 1), ridge, np.float32)
    if not penalize_bias:
        penalties[-1] = 0
    evaluation_count = 0

    def unpack_parameters(vector: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        parameters = vector.astype(np.float32).reshape(len(penalties), -1)
        weights = parameters[:-1] * prior_scales
        return parameters, weights, parameters[-1] - center @ weights

    def compute_objective(vector: FloatArray) -> tuple[float, FloatArray]:
        nonlocal evaluation_count
        parameters, weights, bias = unpack_parameters(vector)
        scores = initial_scores + design @ weights + bias
        losses, score_gradient = compute_neutral_rank_loss(scores, *targets)
        bias_gradient = score_gradient.sum(0)
        weight_gradient = (score_gradient.T @ design).T - np.outer(center, bias_gradient)
        gradient = np.vstack([weight_gradient * prior_scales, bias_gradient])
        evaluation_count += 1
        done = min(evaluation_count, _MAX_ITERATIONS)
        progress(ProgressUpdate("Learning", done, _MAX_ITERATIONS, float(losses.mean())))
        objective = losses.sum() + (penalties * parameters**2).sum(dtype=np.float64) / 2
        return float(objective), (gradient + penalties * parameters).ravel().astype(np.float64)

    zeros = np.zeros(len(penalties) * prior_scales.shape[1])
    options = {"maxiter": _MAX_ITERATIONS, "ftol": 1e-6}
    # NumPy and SciPy each have a BLAS thread pool, and alternating between them halves the speed.
    with threadpool_limits(1, "blas"):
        result = minimize(compute_objective, zeros, jac=True, method="L-BFGS-B", options=options)
    _, weights, bias = unpack_parameters(result.x)
    return weights, bias
