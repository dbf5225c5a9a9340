"""Finds the faces in one image, and verifies the detectors' candidates."""

import math
from collections.abc import Iterable

from wsau_app.media.frame import PlanarImage
from wsau_app.vision.face import Face
from wsau_app.vision.mesh import Region, fit_mesh
from wsau_app.vision.tracking.views import (
    SearchMask,
    View,
    compute_corner_strength,
    compute_zoom_levels,
    create_close_up_view,
    create_inverted_views,
    create_near_view,
)

DEFAULT_MAX_FACES = 16

_MIN_FACE_WIDTH = 40  # pixels
_MAX_FACE_CROP_SIDE = 160  # pixels; an image this small is assumed to be a face crop
_MIN_FACE_LOGIT = 7.0  # for the first fit of a candidate
_MIN_ROTATED_FACE_LOGIT = 10.0  # for a refit at another roll
_CONFIDENT_INVERSION_LOGIT = -9.5  # below this, the mesh certainly has the face's orientation
_DETAIL_CELL_SIZE = 4  # pixels
_MIN_DETAIL = 0.03  # below the corner strength of every 40-pixel face among 260 portraits


def find_faces(
    image: PlanarImage, max_faces: int = DEFAULT_MAX_FACES, min_width_fraction: float = 0.1
) -> list[Face]:
    """The faces in a still image, largest first.

    The search stops at faces whose width is `min_width_fraction` of the largest face's.
    """
    faces = _search_image(image, max_faces, min_width_fraction)
    if not faces or faces[0].network_output.inversion_logit <= _CONFIDENT_INVERSION_LOGIT:
        return faces
    # A poor fit to part of an upside-down face can be accepted as an upright face.
    largest, *others = faces
    candidates = _detect_candidates(image, create_inverted_views(image), [])
    for alternative in verify_candidates(image, candidates, others):
        overlaps = alternative.mesh.region.compute_distance(largest.mesh.region) < 0.5
        if overlaps and _has_confident_orientation(alternative) and _is_inverted(alternative):
            return [alternative, *others]
    return faces


def verify_candidates(
    image: PlanarImage, candidates: Iterable[Region], known_faces: list[Face]
) -> list[Face]:
    """The faces in `candidates` that are not among `known_faces`, largest first."""
    new_faces: list[Face] = []

    def is_new(region: Region) -> bool:
        return not any(region.is_same_face(face.mesh.region) for face in known_faces + new_faces)

    for region in sorted(candidates, key=lambda region: -region.size):
        face = _fit_best_orientation(image, region) if is_new(region) else None
        if face and is_new(face.mesh.region):
            new_faces.append(face)
    return sorted(new_faces, key=lambda face: -face.mesh.region.size)


def compute_detail_mask(image: PlanarImage) -> SearchMask:
    """The areas with enough texture to contain a small face."""
    size = max(1, image.width // _DETAIL_CELL_SIZE), max(1, image.height // _DETAIL_CELL_SIZE)
    corner_strength = compute_corner_strength(image.to_grey_thumbnail(size), block_size=5)
    return SearchMask(corner_strength > _MIN_DETAIL, _DETAIL_CELL_SIZE)


def select_unsearched_views(
    known_regions: list[Region], detail_mask: SearchMask, views: list[View]
) -> list[View]:
    """The `views` that contain detail outside the known heads, narrowed to that detail."""
    heads = [region._replace(size=1.25 * region.size) for region in known_regions]
    return list(detail_mask.exclude_regions(heads).select_covering_views(views).values())


def _search_image(image: PlanarImage, max_faces: int, min_width_fraction: float) -> list[Face]:
    faces: list[Face] = []

    def add_faces(views: list[View]) -> None:
        candidates = _detect_candidates(image, views, [face.mesh.region for face in faces])
        faces.extend(verify_candidates(image, candidates, faces))
        faces.sort(key=lambda face: -face.mesh.region.size)

    def is_complete(searched_view: View) -> bool:
        if not faces:
            return False
        min_width = max(_MIN_FACE_WIDTH, min_width_fraction * faces[0].mesh.box[2])
        return len(faces) >= max_faces or searched_view.min_face_width <= min_width

    is_face_crop = max(image.width, image.height) <= _MAX_FACE_CROP_SIDE
    first_view = create_close_up_view(image) if is_face_crop else create_near_view(image)
    add_faces([first_view])
    if is_complete(first_view):
        return faces[:max_faces]
    detail_mask = compute_detail_mask(image)
    for level in compute_zoom_levels(image.width, image.height):
        known_regions = [face.mesh.region for face in faces]
        add_faces(select_unsearched_views(known_regions, detail_mask, level) if faces else level)
        if is_complete(level[0]):
            break
    # The detectors often miss a face that fills the image or is upside down.
    for view in (create_close_up_view(image), *create_inverted_views(image)):
        if not faces:
            add_faces([view])
    if not faces:  # in a tight crop, the mesh can fit a face that both detectors miss
        faces = verify_candidates(image, [create_near_view(image, scale=1.33).region], [])
    return faces[:max_faces]


def _detect_candidates(
    image: PlanarImage, views: list[View], known_regions: list[Region]
) -> list[Region]:
    return [region for view in views for region in view.detect_candidates(image, known_regions)]


def _fit_best_orientation(image: PlanarImage, region: Region) -> Face | None:
    """Fit the face in `region` at the roll with the lowest `inversion_logit`.

    The mesh network fits a sideways or upside-down face as if it were upright.
    """
    mesh = fit_mesh(image, region)
    if mesh is None:
        return None
    first_fit = Face(mesh)
    best_fit = first_fit if _is_plausible(first_fit, _MIN_FACE_LOGIT) else None
    for quarter_turns in (2, 1, -1):
        if best_fit and _has_confident_orientation(best_fit):
            break
        rotated_mesh = fit_mesh(image, first_fit.rotate_region_about_eyes(quarter_turns))
        # A refit can converge to the first fit's roll, and is then skipped.
        if rotated_mesh and math.cos(rotated_mesh.region.roll - mesh.region.roll) < 0.5:
            refit = Face(rotated_mesh)
            is_better = (
                best_fit is None
                or refit.network_output.inversion_logit < best_fit.network_output.inversion_logit
            )
            if is_better and _is_plausible(refit, _MIN_ROTATED_FACE_LOGIT):
                best_fit = refit
    return best_fit


def _is_plausible(face: Face, min_face_logit: float) -> bool:
    # Upside-down faces are rare, so they require more evidence.
    max_logit = _CONFIDENT_INVERSION_LOGIT / 2 if _is_inverted(face) else 0
    return (
        face.mesh.face_logit >= min_face_logit and face.network_output.inversion_logit < max_logit
    )


def _has_confident_orientation(face: Face) -> bool:
    return face.network_output.inversion_logit < _CONFIDENT_INVERSION_LOGIT


def _is_inverted(face: Face) -> bool:
    return math.cos(face.mesh.region.roll) <= -0.5
