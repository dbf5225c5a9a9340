"""MediaPipe's attention face mesh.

A backbone predicts 468 points and a feature map. Three heads then refine the lips and each eye
from a crop of that map. LiteRT lacks the custom operators that crop the map and transform the
heads' points back, so the model runs as two subgraphs with NumPy in between.
"""

import numpy as np

from wsau_app.core.arrays import FloatArray, PixelArray
from wsau_app.vision.networks.inference import Network

MESH_SIDE = 192

_FILE_NAME = "face_landmark_with_attention.tflite"
# Outputs: the points, the feature map and the face logit.
_BACKBONE = Network(_FILE_NAME, inputs=[0], outputs=[186, 35, 710])
# Outputs: the lips, then each eye's contour and iris.
_HEADS = Network(_FILE_NAME, inputs=[199, 200, 201], outputs=[684, 687, 690, 693, 696])
_MAP_SIDE = 48
_CHANNEL_COUNT = 32
_MAP_STRIDE = MESH_SIDE // _MAP_SIDE
_HEAD_SIDE = 16
_HEAD_MARGIN = 1.5

# The points that each head refines, in the order of its output.
# fmt: off
_LIPS = np.array([
    61, 146, 91, 181, 84, 17, 314, 405, 321, 375, 291, 185, 40, 39, 37, 0, 267, 269, 270, 409,
    78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308, 191, 80, 81, 82, 13, 312, 311, 310, 415,
    76, 77, 90, 180, 85, 16, 315, 404, 320, 307, 306, 184, 74, 73, 72, 11, 302, 303, 304, 408,
    62, 96, 89, 179, 86, 15, 316, 403, 319, 325, 292, 183, 42, 41, 38, 12, 268, 271, 272, 407,
])
_LEFT_EYE = np.array([
    33, 7, 163, 144, 145, 153, 154, 155, 133, 246, 161, 160, 159, 158, 157, 173, 130, 25, 110, 24,
    23, 22, 26, 112, 243, 247, 30, 29, 27, 28, 56, 190, 226, 31, 228, 229, 230, 231, 232, 233, 244,
    113, 225, 224, 223, 222, 221, 189, 35, 124, 46, 53, 52, 65, 143, 111, 117, 118, 119, 120, 121,
    128, 245, 156, 70, 63, 105, 66, 107, 55, 193,
])
_RIGHT_EYE = np.array([
    263, 249, 390, 373, 374, 380, 381, 382, 362, 466, 388, 387, 386, 385, 384, 398, 359, 255, 339,
    254, 253, 252, 256, 341, 463, 467, 260, 259, 257, 258, 286, 414, 446, 261, 448, 449, 450, 451,
    452, 453, 464, 342, 445, 444, 443, 442, 441, 413, 265, 353, 276, 283, 282, 295, 372, 340, 346,
    347, 348, 349, 350, 357, 465, 383, 300, 293, 334, 296, 336, 285, 417,
])
# fmt: on
# Repeating an eye's points to the lips' count leaves its bounds unchanged.
_HEAD_POINTS = np.array(
    [np.resize(indices, len(_LIPS)) for indices in (_LIPS, _LEFT_EYE, _RIGHT_EYE)]
)
_HEAD_AXES = np.array([(61, 291), (33, 133), (362, 263)])  # each crop's x runs between these
_CELL_CENTRES = np.mgrid[:_HEAD_SIDE, :_HEAD_SIDE][::-1].reshape(2, -1) + 0.5  # (x, y) x cell
_NEIGHBOUR_OFFSETS = np.array([0, 1]).reshape(2, 1, 1, 1)


def run_face_mesh(rgb: PixelArray) -> tuple[FloatArray, float]:
    """The points (x, y, depth) in pixels of a MESH_SIDE crop, and the logit of a face.

    After the mesh's 468 points come the centres of the two irises, which have no depth.
    """
    coarse_points, feature_map, logit = _BACKBONE.run(rgb[None] * np.float32(1 / 255))
    points = np.zeros((470, 3))
    points[:468] = coarse_points.reshape(-1, 3)
    matrices, offsets = _compute_head_transforms(points[:, :2] / _MAP_STRIDE)
    positions = matrices.mT @ _CELL_CENTRES + offsets[..., None]
    crops = _sample_bilinear(feature_map, positions)
    outputs = _HEADS.run(*crops.reshape(3, 1, _HEAD_SIDE, _HEAD_SIDE, _CHANNEL_COUNT))
    lips, left_eye, left_iris, right_eye, right_iris = (
        output.reshape(-1, 2) @ matrices[head] + _MAP_STRIDE * offsets[head]
        for output, head in zip(outputs, (0, 1, 1, 2, 2), strict=True)
    )
    points[_LIPS, :2] = lips
    points[_LEFT_EYE, :2] = left_eye
    points[_RIGHT_EYE, :2] = right_eye
    points[468, :2] = left_iris.sum(0) / len(left_iris)
    points[469, :2] = right_iris.sum(0) / len(right_iris)
    return points, logit.item()


def _compute_head_transforms(points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """For each head, the map `cell @ matrix + offset` from its crop to the feature map."""
    axes = points[_HEAD_AXES[:, 1]] - points[_HEAD_AXES[:, 0]]
    angles = np.arctan2(axes[:, 1], axes[:, 0])
    cos, sin = np.cos(angles), np.sin(angles)
    rotations = np.array([[cos, -sin], [sin, cos]]).T
    rotated = rotations @ points[_HEAD_POINTS].mT
    low, high = rotated.min(2), rotated.max(2)
    size = (high - low) * _HEAD_MARGIN
    matrices = size[..., None] / _HEAD_SIDE * rotations
    return matrices, np.vecmat((high + low - size) / 2, rotations)


def _sample_bilinear(feature_map: FloatArray, positions: FloatArray) -> FloatArray:
    """Sample at head x (x, y) x cell, with pixel centres at .5 and zeros outside the map.

    `cv2.warpAffine` quantizes the positions for 32 channels, which moves points by up to 0.4 px.
    """
    positions = (positions - 0.5).astype(np.float32)
    # Neighbour x head x (x, y) x cell
    pixels = np.floor(positions).astype(np.intp) + _NEIGHBOUR_OFFSETS
    clamped = pixels.clip(0, _MAP_SIDE - 1)
    weights = (1 - np.abs(pixels.astype(np.float32) - positions)) * (clamped == pixels)
    indices = _MAP_SIDE * clamped[:, None, :, 1] + clamped[None, :, :, 0]
    weights = weights[:, None, :, 1] * weights[None, :, :, 0]
    neighbours = feature_map.reshape(-1, _CHANNEL_COUNT).take(indices.reshape(4, -1), axis=0)
    return np.asarray(np.einsum("np,npc->pc", weights.reshape(4, -1), neighbours))
