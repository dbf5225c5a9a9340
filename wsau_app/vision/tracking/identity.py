"""Assigns each `face_id` by appearance and last known position.

This is not face recognition: a descriptor is a coarse colour thumbnail, valid within one recording.
"""

import itertools
import math
from collections import deque
from dataclasses import dataclass, field

import cv2
import numpy as np

from wsau_app.core.arrays import FloatArray
from wsau_app.media.frame import warp_affine
from wsau_app.vision.face import BROWS_TO_LIPS_SURFACE, Face
from wsau_app.vision.mesh import Region
from wsau_app.vision.networks.face_mesh import MESH_SIDE

# Distances are between descriptors. Among 66 people photographed under the same lights, no two
# were closer than SAME_PERSON_DISTANCE, and nine in ten stayed within it from neutral to smiling.
SAME_PERSON_DISTANCE = 0.42
_MIN_NOVEL_DISTANCE = 0.25
# Within one scene, a larger distance matches a person who left recently.
_RECENT_EXIT_S = 5.0
_RECENT_EXIT_DISTANCE = 0.55
# A still larger one matches a person who has just been stationary at the same position.
_BRIEF_OCCLUSION_S = 1.0
_BRIEF_OCCLUSION_DISTANCE = 1.1
_MAX_DESCRIPTORS = 16
_MAX_ABSENT_IDENTITIES = 100

_HEAD_OFFSET = np.array([[1, 0, 8], [0, 1, 0], [0, 0, 1]])  # skips the background on the left
_UPPER_FACE_SURFACE = BROWS_TO_LIPS_SURFACE[:, :56, 8:88].copy()
_LOG_TABLE = np.log(np.arange(256, dtype=np.float32) + 8)


def compute_descriptor(face: Face) -> FloatArray:
    """A unit vector from the head with its hair, and the upper face, which moves least."""
    mesh = face.mesh
    image_to_crop = mesh.crop_region.compute_image_to_crop(MESH_SIDE)
    head_to_crop = image_to_crop @ mesh.region.compute_crop_to_image(56) @ _HEAD_OFFSET
    head = warp_affine(mesh.crop, head_to_crop, (40, 56), interpolate=False)
    upper_face = face.frontalize(_UPPER_FACE_SURFACE)
    thumbnail = cv2.resize(np.hstack([head, upper_face]), (30, 14), interpolation=cv2.INTER_AREA)
    log_thumbnail = np.asarray(cv2.LUT(thumbnail, _LOG_TABLE))
    vectors = [log_thumbnail[:, :10].ravel(), log_thumbnail[:, 10:].ravel()]
    # Exposure is an offset in log space, so centring removes it.
    vectors = [vector - vector.sum() / len(vector) for vector in vectors]
    return np.concatenate(
        [vector / math.sqrt(2 * float(vector @ vector) + 1e-6) for vector in vectors]
    )


def compute_descriptor_distance(references: FloatArray, descriptor: FloatArray) -> float:
    """The distance from `descriptor` to the nearest of `references`: one vector, or one per row."""
    return math.sqrt(max(0.0, 2 - 2 * float((references @ descriptor).max())))


@dataclass(eq=False)
class Identity:
    face_id: int
    region: Region
    first_seen_s: float
    last_seen_s: float
    latest_descriptor: FloatArray
    scene_index: int
    was_stationary: bool = False
    descriptors: deque[FloatArray] = field(default_factory=lambda: deque(maxlen=_MAX_DESCRIPTORS))

    def compute_distance(self, descriptor: FloatArray) -> float:
        references = np.array([*self.descriptors, self.latest_descriptor])
        return compute_descriptor_distance(references, descriptor)

    def store_descriptor(self) -> None:
        """Add `latest_descriptor` to `descriptors`, unless a similar one is stored."""
        if self.descriptors:
            references = np.array(self.descriptors)
            distance = compute_descriptor_distance(references, self.latest_descriptor)
            if distance <= _MIN_NOVEL_DISTANCE:
                return
        self.descriptors.append(self.latest_descriptor)


class IdentityGallery:
    """Holds the identities that are no longer tracked, and allocates ids for new ones."""

    def __init__(self) -> None:
        self.scene_index = 0
        self.absent_identities: deque[Identity] = deque(maxlen=_MAX_ABSENT_IDENTITIES)
        self._face_ids = itertools.count()

    def identify_faces(
        self, regions: list[Region], descriptors: list[FloatArray], time_s: float
    ) -> list[Identity]:
        """An absent or new identity for each face. The closest matches are assigned first."""
        faces = list(zip(regions, descriptors, strict=True))
        matches = []
        for index, (region, descriptor) in enumerate(faces):
            for identity in self.absent_identities:
                distance = identity.compute_distance(descriptor)
                if distance < self._get_max_distance(identity, region, time_s):
                    matches.append((distance, index, identity.face_id, identity))

        identities: dict[int, Identity] = {}
        for _, index, _, identity in sorted(matches):
            if index not in identities and identity in self.absent_identities:
                self.absent_identities.remove(identity)
                identities[index] = identity
        for index, (region, descriptor) in enumerate(faces):
            if index not in identities:
                face_id = next(self._face_ids)
                identities[index] = Identity(
                    face_id, region, time_s, time_s, descriptor, self.scene_index
                )
        return [identities[index] for index in range(len(faces))]

    def pop_match(self, descriptor: FloatArray, last_seen_before_s: float) -> Identity | None:
        """Remove and return the nearest absent identity within SAME_PERSON_DISTANCE, if any."""
        candidates = [
            identity
            for identity in self.absent_identities
            if identity.last_seen_s < last_seen_before_s
        ]
        nearest = min(
            candidates, key=lambda identity: identity.compute_distance(descriptor), default=None
        )
        if nearest is None or nearest.compute_distance(descriptor) >= SAME_PERSON_DISTANCE:
            return None
        self.absent_identities.remove(nearest)
        return nearest

    def _get_max_distance(self, identity: Identity, region: Region, time_s: float) -> float:
        absence_s = time_s - identity.last_seen_s
        if identity.scene_index != self.scene_index or absence_s > _RECENT_EXIT_S:
            return SAME_PERSON_DISTANCE
        was_occluded = identity.was_stationary and identity.region.compute_distance(region) < 0.5
        if was_occluded and absence_s <= _BRIEF_OCCLUSION_S:
            return _BRIEF_OCCLUSION_DISTANCE
        return _RECENT_EXIT_DISTANCE
