"""Schedules the detector on a video, in as few frames and views as possible."""

import math

import cv2

from wsau_app.core.arrays import PixelArray
from wsau_app.media.frame import PlanarImage
from wsau_app.vision.mesh import Region
from wsau_app.vision.tracking.views import (
    SearchMask,
    View,
    compute_zoom_levels,
    create_close_up_view,
    create_near_view,
)

_SCAN_INTERVAL_S = 0.43  # a person who enters is detected within 0.5 s
_SCANS_PER_FULL_SEARCH = 10  # a full search includes the unchanged areas
_DOWNSCALE_FACTOR = 12  # leaves about nine samples on the smallest face
_CHANGE_THRESHOLD = 16  # grey levels, for one sample
_CUT_THRESHOLD = 14  # grey levels, averaged over the frame


class DetectionSchedule:
    """Compares thumbnails to detect scene cuts, and changes outside the known faces."""

    def __init__(self) -> None:
        self._frame_thumbnail: PixelArray | None = None
        self._recent_change = 0.0
        self._scan_thumbnail: PixelArray | None = None
        self._last_scan_s = -math.inf
        self._scan_count = 0
        self._changed_views: dict[View, View] = {}

    def detect_cut(self, image: PlanarImage) -> bool:
        """Whether `image` differs from the previous frame much more than recent frames did."""
        previous = self._frame_thumbnail
        self._frame_thumbnail = image.to_grey_thumbnail((32, 18))
        if previous is None:
            return False
        change = cv2.norm(previous, self._frame_thumbnail, cv2.NORM_L1) / previous.size
        is_cut = change > _CUT_THRESHOLD + 2 * self._recent_change
        self._recent_change = max(change, 0.7 * self._recent_change)  # a fast pan is not a cut
        if is_cut:  # this frame gets a full search, and is the reference for later changes
            self._scan_thumbnail = None
            self._last_scan_s = -math.inf
            self._changed_views = {}
        return is_cut

    def select_views(
        self, image: PlanarImage, time_s: float, known_regions: list[Region]
    ) -> list[View] | None:
        """The views to run the detector on in this frame, usually none. None for a full search."""
        if time_s - self._last_scan_s < _SCAN_INTERVAL_S:
            return []
        size = image.width // _DOWNSCALE_FACTOR + 1, image.height // _DOWNSCALE_FACTOR + 1
        thumbnail = image.to_grey_thumbnail(size)
        previous = self._scan_thumbnail
        self._scan_thumbnail = thumbnail
        self._last_scan_s = time_s
        self._scan_count += 1
        is_full_search_due = self._scan_count % _SCANS_PER_FULL_SEARCH == 0
        if previous is None or previous.shape != thumbnail.shape or is_full_search_due:
            return None
        mask = SearchMask(cv2.absdiff(previous, thumbnail) > _CHANGE_THRESHOLD, _DOWNSCALE_FACTOR)
        changed_views = _select_changed_views(image, mask, known_regions)
        # The previous scan's views are repeated, for a face that has just stopped moving.
        due_views = self._changed_views | changed_views
        self._changed_views = changed_views
        return list(due_views.values())


def _select_changed_views(
    image: PlanarImage, change_mask: SearchMask, known_regions: list[Region]
) -> dict[View, View]:
    """Map each view that contains a change to the view that the detector runs on instead."""
    (full_view,), *zoomed_levels = compute_zoom_levels(image.width, image.height)
    change_mask = change_mask.exclude_regions(known_regions)
    views = change_mask.select_covering_views([full_view])
    # A small face is distant, so it cannot be in front of a known person.
    bodies = [region for face in known_regions for region in _estimate_head_and_body(face)]
    change_mask = change_mask.exclude_regions(bodies)
    if views and not change_mask.select_covering_views([full_view]):
        views[full_view] = create_near_view(image)
    if full_view not in views or views[full_view].resolves_smallest_faces:
        zoomed_levels = []
    for level in zoomed_levels:
        views |= change_mask.select_covering_views(level)
    if full_view in views and not known_regions:
        close_up_view = create_close_up_view(image)
        views[close_up_view] = close_up_view
    if zoomed_levels and all(views.get(view) == view for view in zoomed_levels[0]):
        views[full_view] = create_near_view(image)  # the zoomed views miss only very large faces
    return views


def _estimate_head_and_body(face: Region) -> tuple[Region, Region]:
    x, y, side, _ = face
    return Region(x, y, 1.3 * side), Region(x, y + 1.6 * side, 2.5 * side)
