"""Computes the feature blocks of a face, and their left-right asymmetry."""

from collections.abc import Callable

import numpy as np

from wsau_app.core.arrays import FloatArray
from wsau_app.core.landmarks import AVERAGE_FACE, MIRROR_INDICES
from wsau_app.vision.face import Face
from wsau_app.vision.features.blocks import (
    ALL_BLOCKS,
    GRADIENTS,
    NETWORK,
    POINTS,
    POSE,
    Block,
    Features,
    Layout,
)
from wsau_app.vision.features.gradients import compute_gradients

type _ValuesAndAsymmetry = tuple[FloatArray, FloatArray]

# For each point: 1 on the person's left, -1 on their right, 0 on the midline.
_SIDE_SIGNS = np.sign(AVERAGE_FACE[:, :1] - AVERAGE_FACE[MIRROR_INDICES, :1])


def compute_features(face: Face, layout: Layout = ALL_BLOCKS) -> Features:
    return compute_features_and_asymmetry(face, layout)[0]


def compute_features_and_asymmetry(face: Face, layout: Layout) -> tuple[Features, Features]:
    """Features plus asymmetry describe the person's left side mirrored; minus, their right."""
    values, asymmetries = zip(*(_BLOCK_FUNCTIONS[block](face) for block in layout), strict=True)
    return (
        Features(layout, np.concatenate(values, axis=None, dtype=np.float32)),
        Features(layout, np.concatenate(asymmetries, axis=None, dtype=np.float32)),
    )


def compute_pose_terms(yaw: float, pitch: float) -> FloatArray:
    """The values of the POSE block, from angles in degrees."""
    pitch_term, yaw_term = pitch / 20, abs(yaw) / 20
    return np.array([pitch_term, pitch_term**2, yaw_term, yaw_term**2, pitch_term * yaw_term])


def _compute_points_block(face: Face) -> _ValuesAndAsymmetry:
    points = face.alignment.normalize_points(face.mesh.points)
    return points, _SIDE_SIGNS * (points - points[MIRROR_INDICES] * (-1, 1)) / 2


def _compute_pose_block(face: Face) -> _ValuesAndAsymmetry:
    return compute_pose_terms(face.pose.yaw, face.pose.pitch), np.zeros(POSE.size)


def _combine_halves(halves: FloatArray) -> _ValuesAndAsymmetry:
    right, left = halves / 2  # the person's right is the image's left
    return left + right, left - right


_BLOCK_FUNCTIONS: dict[Block, Callable[[Face], _ValuesAndAsymmetry]] = {
    POINTS: _compute_points_block,
    GRADIENTS: lambda face: _combine_halves(compute_gradients(face)),
    NETWORK: lambda face: _combine_halves(face.network_output.feature_maps),
    POSE: _compute_pose_block,
}
