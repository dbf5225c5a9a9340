"""Tracks every face through the frames of one recording.

A frame's tasks are submitted a fixed number of frames before their results are needed, using the
face positions at that time. Other threads can therefore run them, and the results do not depend on
the thread count.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cv2

from wsau_app.core.arrays import FloatArray
from wsau_app.core.concurrency import ThreadPool
from wsau_app.media.frame import Frame, PlanarImage
from wsau_app.vision.face import Face
from wsau_app.vision.mesh import Mesh, Region, fit_mesh
from wsau_app.vision.tracking.identity import (
    SAME_PERSON_DISTANCE,
    Identity,
    IdentityGallery,
    compute_descriptor,
    compute_descriptor_distance,
)
from wsau_app.vision.tracking.schedule import DetectionSchedule
from wsau_app.vision.tracking.search import (
    DEFAULT_MAX_FACES,
    compute_detail_mask,
    select_unsearched_views,
    verify_candidates,
)
from wsau_app.vision.tracking.views import (
    View,
    compute_zoom_levels,
    create_close_up_view,
    create_inverted_views,
    create_near_view,
)

_DEFAULT_LOOKAHEAD = 5  # frames
_RECROP_MISMATCH = 0.3  # below this the crop is fixed, so a stationary face has stable points
_MAX_FIT_DISTANCE = 0.3  # crop sides; beyond this, a lookahead fit may be of a neighbouring face
_STATIONARY_SHIFT = 0.03  # crop sides; a smaller predicted shift is ignored
_MAX_CROP_CHANGE = 4  # mean difference in levels between two crops; another face gives 10 or more
_CLEAR_FACE_LOGIT = 20.0  # an occluded or blurred face scores lower
_LOST_FACE_RETRY_S = 0.5  # how long a lost face's region is refitted in every frame
_REIDENTIFICATION_S = 2.0  # how long a new identity can still be replaced by an earlier one
_DESCRIPTOR_INTERVAL_S = 0.3  # how often an identity stores a descriptor
_REPLACEMENT_SIZE_RATIO = 1.5  # how much larger a new face must be to replace a tracked one


@dataclass(eq=False)
class _Track:
    identity: Identity
    face: Face
    descriptor: FloatArray
    descriptor_face: Face
    """The face that `descriptor` was computed from."""
    crop_region: Region
    mean_descriptor_step: float = 0.2
    """A moving average of the descriptor's change per frame."""
    next_store_s: float = 0.0
    """When `identity` next stores a descriptor."""
    velocity: complex = 0j
    """Pixels per frame, as x + iy."""

    def predict_region(self, frames_ahead: int) -> Region:
        shift = self.velocity * frames_ahead
        if abs(shift) < _STATIONARY_SHIFT * self.crop_region.size:
            return self.crop_region
        x, y, size, roll = self.face.mesh.region
        return Region(x + shift.real, y + shift.imag, size, roll)

    def advance(self, mesh: Mesh | None, image: PlanarImage, is_cut: bool) -> bool:
        """Update the track from `mesh`, its lookahead fit. False if the face is lost or differs."""
        if mesh is None or mesh.region.compute_distance(self.crop_region) > _MAX_FIT_DISTANCE:
            mesh = fit_mesh(image, self.predict_region(1))
        if mesh is None:
            return False
        face = Face(mesh)
        descriptor = self.descriptor
        descriptor_step = 0.0
        reference_crop = self.descriptor_face.mesh.crop
        crop_change = cv2.norm(mesh.crop, reference_crop, cv2.NORM_L1) / mesh.crop.size
        if crop_change > _MAX_CROP_CHANGE or is_cut:
            self.descriptor_face = face
            descriptor = compute_descriptor(face)
            descriptor_step = compute_descriptor_distance(self.descriptor, descriptor)
        max_step = SAME_PERSON_DISTANCE
        if not is_cut:
            max_step = max(max_step, 3.5 * self.mean_descriptor_step)
        if descriptor_step > max_step:
            # A change from one clear face to another is a cut, however similar the two frames are.
            if min(mesh.face_logit, self.face.mesh.face_logit) > _CLEAR_FACE_LOGIT:
                self.identity.scene_index = -1
            return False
        region, previous_region = mesh.region, self.face.mesh.region
        shift = complex(region.x - previous_region.x, region.y - previous_region.y)
        self.velocity += 0.5 * (shift - self.velocity)
        self.face = face
        self.descriptor = descriptor
        self.mean_descriptor_step += 0.3 * (descriptor_step - self.mean_descriptor_step)
        if region.compute_mismatch(self.crop_region) > _RECROP_MISMATCH:
            self.crop_region = region
        return True


class _PendingFrame(NamedTuple):
    frame: Frame
    mesh_tasks: dict[_Track, Callable[[], Mesh | None]]
    detection_tasks: list[Callable[[], list[Region]]]
    is_cut: bool
    needs_full_search: bool


class Tracker:
    def __init__(self, pool: ThreadPool, max_faces: int = DEFAULT_MAX_FACES) -> None:
        self._pool = pool
        self._max_faces = max_faces
        self._tracks: list[_Track] = []
        self._next_frame_index = 0
        self._schedule = DetectionSchedule()
        self._gallery = IdentityGallery()

    def track_frames(
        self, frames: Iterable[Frame], lookahead: int = _DEFAULT_LOOKAHEAD
    ) -> Iterator[tuple[Frame, dict[int, Face]]]:
        """Yield each frame with its faces by id. `lookahead` adds latency: live sources pass 0."""
        pending_frames: deque[_PendingFrame] = deque()
        for frame in frames:
            pending_frames.append(self._submit_frame(frame, len(pending_frames) + 1))
            if len(pending_frames) > lookahead:
                yield self._finish_frame(pending_frames.popleft())
        yield from map(self._finish_frame, pending_frames)

    @property
    def _tracked_regions(self) -> list[Region]:
        return [track.face.mesh.region for track in self._tracks]

    def _submit_frame(self, frame: Frame, frames_ahead: int) -> _PendingFrame:
        image = frame.image

        def fit_track(track: _Track, region: Region) -> Mesh | None:
            # The track can be lost before this task runs.
            return fit_mesh(image, region) if track in self._tracks else None

        regions = [track.predict_region(frames_ahead) for track in self._tracks]
        # Not urgent: while the other threads are busy, the mesh network stays in this core's cache.
        mesh_tasks = {
            track: self._pool.submit(partial(fit_track, track, region))
            for track, region in zip(self._tracks, regions, strict=True)
        }
        is_cut = self._schedule.detect_cut(image)
        views = self._schedule.select_views(image, frame.time_s or 0, regions)
        detection_tasks = [
            self._pool.submit(partial(view.detect_candidates, image, regions))
            for view in views or ()
        ]
        # Skipped frames are filled in from their neighbours, which therefore must not miss a face.
        follows_skipped_frames = frame.index > self._next_frame_index
        self._next_frame_index = frame.index + 1
        needs_full_search = views is None or (follows_skipped_frames and not regions)
        return _PendingFrame(frame, mesh_tasks, detection_tasks, is_cut, needs_full_search)

    def _finish_frame(self, pending: _PendingFrame) -> tuple[Frame, dict[int, Face]]:
        image = pending.frame.image
        time_s = pending.frame.time_s or 0
        previous_track_count = len(self._tracks)
        if pending.is_cut:
            self._gallery.scene_index += 1
        # Includes the tasks of lost tracks, because a queued task keeps its frame in memory.
        meshes = {track: get_mesh() for track, get_mesh in pending.mesh_tasks.items()}
        self._retain_tracks(
            [
                track
                for track in self._tracks
                if track.advance(meshes.get(track), image, pending.is_cut)
            ]
        )
        self._drop_duplicate_tracks()

        candidates = [region for get_regions in pending.detection_tasks for region in get_regions()]
        candidates += self._list_lost_regions(image, time_s)
        if len(self._tracks) < previous_track_count or pending.needs_full_search:
            self._run_full_search(image, candidates, time_s)
        elif self._start_tracks(image, candidates, time_s):
            self._search_levels(image, compute_zoom_levels(image.width, image.height)[:1], time_s)
        for track in self._tracks:
            self._update_identity(track, time_s)
        faces = {track.identity.face_id: track.face for track in self._tracks}
        return pending.frame, dict(sorted(faces.items()))

    def _list_lost_regions(self, image: PlanarImage, time_s: float) -> list[Region]:
        """The last regions of recently lost faces, except those that left through an edge."""
        return [
            identity.region
            for identity in self._gallery.absent_identities
            if time_s - identity.last_seen_s < _LOST_FACE_RETRY_S
            and identity.scene_index == self._gallery.scene_index
            and identity.region.is_within(image, margin=0.2)
        ]

    def _run_full_search(self, image: PlanarImage, candidates: list[Region], time_s: float) -> None:
        """Large faces go first: they are cheap to detect, and suppress small ones until masked."""
        (full_view,), *zoomed_levels = compute_zoom_levels(image.width, image.height)
        # Zoomed views of over half the full size miss only faces that the near detector finds.
        is_full_view_redundant = (
            zoomed_levels and full_view.region.size < 2 * zoomed_levels[0][0].region.size
        )
        views = [create_near_view(image) if is_full_view_redundant else full_view]
        if not self._tracks:
            views.append(create_close_up_view(image))
        candidates = self._detect_candidates(image, views) + candidates
        needs_second_pass = self._start_tracks(image, candidates, time_s)
        if zoomed_levels:
            has_new_track = self._search_levels(image, zoomed_levels, time_s)
            needs_second_pass = has_new_track or (needs_second_pass and not is_full_view_redundant)
        if needs_second_pass:
            self._search_levels(image, [[full_view]], time_s)
        if not self._tracks:
            candidates = self._detect_candidates(image, create_inverted_views(image))
            self._start_tracks(image, candidates, time_s)

    def _search_levels(self, image: PlanarImage, levels: list[list[View]], time_s: float) -> bool:
        """Search for smaller faces with the tracked ones masked. True if a track was started."""
        detail_mask = compute_detail_mask(image)
        views = [
            view
            for level in levels
            for view in select_unsearched_views(self._tracked_regions, detail_mask, level)
        ]
        return self._start_tracks(image, self._detect_candidates(image, views), time_s)

    def _detect_candidates(self, image: PlanarImage, views: list[View]) -> list[Region]:
        detect = partial(View.detect_candidates, image=image, known_regions=self._tracked_regions)
        return [region for regions in self._pool.map_urgent(detect, views) for region in regions]

    def _start_tracks(self, image: PlanarImage, candidates: list[Region], time_s: float) -> bool:
        """Start a track for each candidate that is a new face. True if a track was started."""
        if not candidates:
            return False
        track_sizes = {
            track: track.crop_region.size * _REPLACEMENT_SIZE_RATIO for track in self._tracks
        }
        if len(self._tracks) >= self._max_faces:
            smallest_track_size = min(track_sizes.values())
            candidates = [region for region in candidates if region.size > smallest_track_size]
        new_faces = verify_candidates(image, candidates, [track.face for track in self._tracks])
        sizes = [*track_sizes.values(), *(face.mesh.region.size for face in new_faces)]
        min_size = min(sorted(sizes, reverse=True)[: self._max_faces], default=0)
        self._retain_tracks([track for track in self._tracks if track_sizes[track] >= min_size])

        new_faces = new_faces[: self._max_faces - len(self._tracks)]
        descriptors = [compute_descriptor(face) for face in new_faces]
        regions = [face.mesh.region for face in new_faces]
        identities = self._gallery.identify_faces(regions, descriptors, time_s)
        for identity, face, descriptor in zip(identities, new_faces, descriptors, strict=True):
            self._tracks.append(_Track(identity, face, descriptor, face, face.mesh.crop_region))
        return bool(new_faces)

    def _drop_duplicate_tracks(self) -> None:
        """When one face occludes another, both tracks fit it. Keep the more stable descriptor."""
        unique_tracks: list[_Track] = []
        for track in sorted(self._tracks, key=lambda track: track.mean_descriptor_step):
            region = track.face.mesh.region
            if not any(region.is_same_face(other.face.mesh.region) for other in unique_tracks):
                unique_tracks.append(track)
        self._retain_tracks(unique_tracks)

    def _retain_tracks(self, tracks: list[_Track]) -> None:
        """Keep only `tracks`, and move the identities of the others to the gallery."""
        self._gallery.absent_identities.extend(
            track.identity for track in self._tracks if track not in tracks
        )
        self._tracks = tracks

    def _update_identity(self, track: _Track, time_s: float) -> None:
        first_seen_s = track.identity.first_seen_s
        if 0 < time_s - first_seen_s < _REIDENTIFICATION_S:
            # A person who returns turned away or partly occluded matches only in a later frame.
            match = self._gallery.pop_match(track.descriptor, last_seen_before_s=first_seen_s)
            track.identity = match or track.identity
        region = track.face.mesh.region
        identity = track.identity
        identity.region = region
        identity.latest_descriptor = track.descriptor
        identity.was_stationary = abs(track.velocity) < 2 * _STATIONARY_SHIFT * region.size
        identity.last_seen_s = time_s
        identity.scene_index = self._gallery.scene_index
        if time_s >= track.next_store_s:
            track.next_store_s = time_s + _DESCRIPTOR_INTERVAL_S
            is_isolated = all(
                other is track or other.crop_region.compute_distance(region) > 0.8
                for other in self._tracks
            )
            if is_isolated or not identity.descriptors:
                identity.store_descriptor()
