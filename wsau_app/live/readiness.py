"""Warns, before a recording starts, of conditions that would degrade it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from wsau_app.analysis.blinks import MIN_BLINK_FRAME_RATE
from wsau_app.core.facs import format_withheld_labels
from wsau_app.recording.results import FrameResult
from wsau_app.vision.visibility import recover_brightness

READINESS_WINDOW_S = 1.5
_MIN_FRACTION = 0.3  # of the frames, for a warning
_MIN_EYE_SPAN = 32  # pixels between the outer eye corners: twice the limit for withholding
_MIN_BRIGHTNESS = 28  # of 255: also twice that limit
_WARNINGS = {
    "no_face": "No face is in view.",
    "small": "The face is too small: move closer.",
    "dark": "It is too dark: put more light on the face.",
    "turned": "The head is turned or tilted too far: move the camera in front of it.",
    "cut_off": "The face is partly outside the picture.",
    "blurred": "The picture is too blurred.",
}


def list_readiness_warnings(recent: Sequence[FrameResult], face_id: int | None) -> list[str]:
    """`recent` covers about the last READINESS_WINDOW_S."""
    counts = Counter[str]()
    for face in (frame.get_face(face_id) for frame in recent):
        if face is None:
            counts["no_face"] += 1
            continue
        is_marginal = {
            "small": face["eye_span"] < _MIN_EYE_SPAN,
            "dark": recover_brightness(face["withholding_scores"]) < _MIN_BRIGHTNESS,
            "turned": not face.pose.is_reliable,
        }
        counts.update(dict.fromkeys([*face.withheld, *filter(is_marginal.get, is_marginal)], 1))
    warnings = [
        _WARNINGS.get(label)
        or f"{format_withheld_labels([label]).capitalize()}: those AUs will be empty."
        for label, count in counts.items()
        if count > _MIN_FRACTION * len(recent)
    ]
    duration_s = np.ptp([frame.time_s or 0 for frame in recent]) if recent else 0
    if duration_s > READINESS_WINDOW_S / 2:
        rate = (recent[-1].index - recent[0].index) / duration_s
        if rate < MIN_BLINK_FRAME_RATE:
            warnings.append(
                f"{rate:.0f} frames a second are too few for blinks; more light often helps."
            )
    return warnings
