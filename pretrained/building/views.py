"""The network's training views: each image's face as it is, warped, and fitted at a wrong roll.

The mesh is refitted on each warped image, so that its points have the errors of real use.
"""

import math
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from wsau_app.core.arrays import FloatArray, PixelArray
from wsau_app.media.frame import PlanarImage
from wsau_app.media.image import read_image
from wsau_app.vision.face import Face, create_face_surface
from wsau_app.vision.features.blocks import GRADIENTS, POINTS, POSE, Layout
from wsau_app.vision.features.compute import compute_features
from wsau_app.vision.mesh import Region, fit_mesh
from wsau_app.vision.networks.patch_network import compute_patch_axes
from wsau_app.vision.tracking.search import find_faces

ORIGINAL, WARPED, INVERTED = range(3)
HANDCRAFTED_LAYOUT = Layout(POINTS, GRADIENTS, POSE)
PATCH_MARGIN = 4  # pixels around the network's patch, so that training can shift it
X_AXIS, Y_AXIS = compute_patch_axes(PATCH_MARGIN)
_SURFACE = create_face_surface(X_AXIS, Y_AXIS)
_WARP_SIDE = 256  # pixels
_WARP_SCALE = 1.3  # the warped image's side over that of the face's region
_FLOW_GRID_SIDE = 32
_NO_WARP = 0.0, 0.0, 0.0

# The field names are saved in the checkpoint views.pt.
VIEW_DTYPE = np.dtype(
    [
        ("picture", "i4"),  # the image's index
        ("kind", "i1"),  # ORIGINAL, WARPED or INVERTED
        ("pose", "f4", 3),
        ("change", "f4", 3),  # the warp: pitch and yaw in degrees, and the horizontal stretch
        ("features", "f4", HANDCRAFTED_LAYOUT.size),
        ("patch", "u1", _SURFACE.shape[1:]),
    ]
)


def create_views(paths: Sequence[Path], mean_warp_counts: FloatArray) -> NDArray[np.void]:
    """The views of all images in order, each original first. An image with no face has none.

    `mean_warp_counts` holds each image's expected number of warped views.
    """
    with ProcessPoolExecutor(2, get_context("spawn"), cv2.setNumThreads, (0,)) as pool:
        views_by_image = pool.map(
            _create_image_views, range(len(paths)), paths, mean_warp_counts, chunksize=200
        )
        return np.concatenate(list(views_by_image))


def _create_image_views(image_index: int, path: Path, mean_warp_count: float) -> NDArray[np.void]:
    rng = np.random.default_rng(image_index)
    image = read_image(path)
    faces = find_faces(image, max_faces=1)
    if not faces or abs(faces[0].pose.roll) > 50:
        return np.zeros(0, VIEW_DTYPE)
    face = faces[0]
    views = [(ORIGINAL, face, _NO_WARP)]

    is_frontal = abs(face.pose.yaw) < 25 and abs(face.pose.pitch) < 20
    warp_count = int(mean_warp_count + rng.random())
    for _ in range(warp_count if is_frontal else 0):
        warp = _draw_warp_parameters(rng)
        if mesh := fit_mesh(*_warp_face(image, face, *warp)):
            views.append((WARPED, Face(mesh), warp))

    # A detector that misses a face's roll still locates either its centre or its eyes.
    region = face.mesh.region
    rotated_regions = []
    if rng.random() < 0.15:
        quarter_turns = rng.choice([2, 2, 1, -1])
        rotated_regions.append(region._replace(roll=region.roll + quarter_turns * math.pi / 2))
    if image_index % 6 == 0:
        rotated_regions.append(face.rotate_region_about_eyes(2))
    for rotated_region in rotated_regions:
        mesh = fit_mesh(image, rotated_region)
        if mesh and math.cos(mesh.region.roll - region.roll) < 0.3:
            views.append((INVERTED, Face(mesh), _NO_WARP))

    records = []
    for kind, view_face, warp in views:
        features = compute_features(view_face, HANDCRAFTED_LAYOUT).values
        records.append((image_index, kind, view_face.pose, warp, features, _crop_patch(view_face)))
    return np.array(records, VIEW_DTYPE)


def _draw_warp_parameters(rng: np.random.Generator) -> tuple[float, float, float]:
    is_rotated = rng.random() < 0.7
    pitch = rng.uniform(-42, 28)
    yaw = rng.normal(0, 14)
    stretch = rng.uniform(-0.16, 0.16)
    return (pitch, yaw, 0.4 * stretch) if is_rotated else (0.0, 0.0, stretch)


def _crop_patch(face: Face) -> PixelArray:
    return cv2.cvtColor(face.frontalize(_SURFACE), cv2.COLOR_RGB2GRAY)


def _warp_face(
    image: PlanarImage, face: Face, pitch: float, yaw: float, stretch: float
) -> tuple[PlanarImage, Region]:
    """An image of the head rotated by its mesh's depth and widened, and the face's region in it."""
    head_region = face.mesh.region._replace(size=_WARP_SCALE * face.mesh.region.size)
    image_to_crop = head_region.compute_image_to_crop(_WARP_SIDE)[:2]
    points = face.mesh.points[:468].copy()  # the irises have no depth
    points[:, :2] = np.c_[points[:, :2], np.ones(len(points))] @ image_to_crop.T
    points[:, 2] *= _WARP_SIDE / head_region.size
    rotation = cv2.Rodrigues(np.radians([-pitch, -yaw, 0.0]))[0]
    centre = _WARP_SIDE / 2
    warped_points = ((points - points.mean(0)) @ rotation.T)[:, :2] * (1 + stretch, 1) + centre

    # The backward flow at each grid node is an inverse-distance average of the mesh points' flow.
    axis = (np.arange(_FLOW_GRID_SIDE) + 0.5) * _WARP_SIDE / _FLOW_GRID_SIDE
    nodes = np.dstack(np.meshgrid(axis, axis)).reshape(-1, 2)
    squared_distances = (
        (nodes**2).sum(1)[:, None] - 2 * nodes @ warped_points.T + (warped_points**2).sum(1)
    )
    weights = np.float32(1) / (squared_distances.astype(np.float32) + 30)
    weights *= weights * weights
    node_flow = weights @ (points[:, :2] - warped_points) / weights.sum(1, keepdims=True)
    node_flow = node_flow.astype(np.float32).reshape(_FLOW_GRID_SIDE, _FLOW_GRID_SIDE, 2)
    flow = cv2.resize(node_flow, (_WARP_SIDE, _WARP_SIDE), interpolation=cv2.INTER_CUBIC)

    pixel_axis = np.arange(_WARP_SIDE, dtype=np.float32)
    x, y = np.meshgrid(pixel_axis, pixel_axis)
    crop = head_region.crop(image, _WARP_SIDE)
    rgb = cv2.remap(
        crop, x + flow[..., 0], y + flow[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    return PlanarImage.from_rgb(rgb), Region(centre, centre, _WARP_SIDE / _WARP_SCALE)
