"""Detects still faces, such as a photo on a wall or a frozen video."""

import numpy as np

from wsau_app.recording.recording import Recording

_MIN_DURATION_S = 1.0
# For photos in noisy video, the score range was 0.04 to 0.26 and the position range was up to 0.02
# eye spans. For real people over 3 s, they were at least 0.5 and 0.036.
_CONSTANT_SCORE_RANGE = 0.12
_NOISE_SCORE_RANGE = 0.3
_FIXED_POSITION_RANGE = 0.03


def find_still_faces(measured: Recording) -> list[int]:
    """The ids of faces that never move or, if another face is active, move only with the camera."""
    score_ranges = {}
    position_ranges = {}
    for face_id in measured.face_ids:
        face_mask = measured["face_id"] == face_id
        if np.ptp(measured["time_s"][face_mask]) >= _MIN_DURATION_S:
            boxes = measured["box"][face_mask]
            centers = boxes[:, :2] + boxes[:, 2:] / 2
            eye_span = np.median(measured["eye_span"][face_mask])
            score_ranges[face_id] = np.ptp(measured["linear_scores"][face_mask], axis=0).mean()
            position_ranges[face_id] = np.ptp(centers, axis=0).max() / eye_span
    has_active_face = max(score_ranges.values(), default=0) > _NOISE_SCORE_RANGE
    return [
        face_id
        for face_id, score_range in score_ranges.items()
        if (score_range < _NOISE_SCORE_RANGE and position_ranges[face_id] < _FIXED_POSITION_RANGE)
        or (score_range < _CONSTANT_SCORE_RANGE and has_active_face)
    ]
