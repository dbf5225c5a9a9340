"""The rank losses. Each takes scores (face x AU) and returns its value and its gradient."""

from dataclasses import dataclass

import numpy as np

from wsau_app.core.arrays import BoolArray, FloatArray, IntArray


def sigmoid(values: FloatArray) -> FloatArray:
    return np.asarray(0.5 + 0.5 * np.tanh(values / 2))  # unlike 1 / (1 + exp), it cannot overflow


def logit(probabilities: FloatArray) -> FloatArray:
    clipped = np.clip(probabilities, 1e-3, 1 - 1e-3)
    return np.log(clipped / (1 - clipped))


@dataclass(frozen=True)
class RankingPairs:
    """Faces that share one list of AU pairs, with each face's weight on each pair."""

    face_indices: IntArray
    differences: FloatArray
    """AU x pair: +1 for the AU that should score higher, -1 for the other."""
    weights: FloatArray

    @classmethod
    def from_ranking_mask(
        cls, face_indices: IntArray, ranking_mask: BoolArray, weights: FloatArray
    ) -> RankingPairs:
        higher, lower = np.nonzero(ranking_mask)
        one_hot = np.eye(len(ranking_mask), dtype=np.float32)
        differences = one_hot[:, higher] - one_hot[:, lower]
        return cls(face_indices, differences, weights.astype(np.float32))


def compute_pair_loss(scores: FloatArray, groups: list[RankingPairs]) -> tuple[float, FloatArray]:
    """The paper's loss: 1 / (1 + e^d) per pair; d is the higher AU's score minus the other's."""
    loss = 0.0
    gradient = np.zeros_like(scores)
    for pairs in groups:
        pair_losses = sigmoid(scores[pairs.face_indices] @ -pairs.differences)
        weighted_losses = pairs.weights * pair_losses
        loss += float(weighted_losses.sum())
        gradient[pairs.face_indices] += (weighted_losses * (pair_losses - 1)) @ pairs.differences.T
    return loss, gradient


def compute_neutral_rank_loss(
    scores: FloatArray, probabilities: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """One loss per AU, from ranking it against a neutral label whose score is fixed at 0.

    `probabilities` is the probability that the AU ranks above neutral. A pair costs log(1 + e^-d),
    which is convex. Unlike in the paper, its gradient does not vanish for a badly misordered pair.
    """
    softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
    losses = (weights * (softplus - probabilities * scores)).sum(0, dtype=np.float64)
    return losses, weights * (sigmoid(scores) - probabilities)
