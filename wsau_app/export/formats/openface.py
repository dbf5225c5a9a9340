"""The AU table in OpenFace 2's columns, for scripts written for OpenFace."""

from collections.abc import Iterator

import numpy as np

from wsau_app.analysis.events import detect_winks
from wsau_app.analysis.measures.action_units import compute_presence_flags
from wsau_app.analysis.measures.measure import mask_faceless_rows
from wsau_app.analysis.measures.points import build_point_columns
from wsau_app.core.arrays import FloatArray
from wsau_app.core.facs import BLINK, EYES_CLOSED, format_au
from wsau_app.core.options import ExportOptions
from wsau_app.recording.recording import Recording
from wsau_app.storage.csv_text import INTEGER_FORMAT, ColumnGroup

_INTENSITY_AUS = (1, 2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 17, 20, 23, 25, 26, BLINK)
_PRESENCE_AUS = (*_INTENSITY_AUS[:-1], 28, BLINK)
_WITHHELD_CONFIDENCE = 0.7  # OpenFace scripts drop the rows below 0.75 or 0.8
_EYE_SPAN_MM = 90  # between an adult's outer eye corners


def build_openface_columns(recording: Recording, options: ExportOptions) -> Iterator[ColumnGroup]:
    max_confidence = np.where(np.isnan(recording["scores"]).any(1), _WITHHELD_CONFIDENCE, 1)
    confidence = np.nan_to_num(np.minimum(recording["confidence"], max_confidence))
    face_ids = mask_faceless_rows(recording, recording["face_id"])
    if recording.provenance.source.is_image:
        yield ColumnGroup(["face"], INTEGER_FORMAT, face_ids)
        yield ColumnGroup(["confidence"], ".2f", confidence)
    else:
        yield ColumnGroup(["frame"], INTEGER_FORMAT, recording["frame"] + 1)
        yield ColumnGroup(["face_id"], INTEGER_FORMAT, face_ids)
        yield ColumnGroup(["timestamp"], ".3f", recording["time_s"])
        yield ColumnGroup(["confidence"], ".2f", confidence)
        yield ColumnGroup(["success"], INTEGER_FORMAT, recording.has_face.astype(int))

    position = _estimate_head_position(recording)
    rotation = _convert_rotation(recording["pose"])
    yield ColumnGroup([f"pose_T{axis}" for axis in "xyz"], ".1f", position)
    yield ColumnGroup([f"pose_R{axis}" for axis in "xyz"], ".3f", rotation)
    yield from build_point_columns(recording["landmarks"])

    # OpenFace's AU45 is present whenever both eyes are closed, for any duration.
    is_wink = detect_winks(recording["sides"]) & np.equal(recording.aus, EYES_CLOSED)
    scores = np.where(is_wink, recording["sides"].min(-1), recording["scores"])
    # Rounded down, so that an AU below its threshold is never written as 1.00.
    intensities = np.clip(np.floor(100 * scores) / 100 + 1, 0, 5)
    presence_flags = compute_presence_flags(scores, options)
    index_by_au = {
        BLINK if au == EYES_CLOSED else au: index for index, au in enumerate(recording.aus)
    }
    for aus, suffix, format_spec, values in (
        (_INTENSITY_AUS, "r", ".2f", intensities),
        (_PRESENCE_AUS, "c", INTEGER_FORMAT, presence_flags),
    ):
        # An AU that the model lacks gets index -1, the appended column of NaN.
        padded = np.column_stack([values, np.full(len(values), np.nan)])
        selected = padded[:, [index_by_au.get(au, -1) for au in aus]]
        yield ColumnGroup([f"{format_au(au)}_{suffix}" for au in aus], format_spec, selected)

    # OpenFace measures gaze from the optical axis, not the line to the camera, with y downwards.
    gaze = np.radians(recording["gaze"] * (1, -1)) - np.arctan2(position[:, :2], position[:, 2:])
    yield ColumnGroup(["gaze_angle_x", "gaze_angle_y"], ".3f", gaze)


def _estimate_head_position(recording: Recording) -> FloatArray:
    """Row x (x, y, z) in millimetres from the camera, with OpenFace's default focal length."""
    focal_length = recording["size"] @ (500 / 640 / 2, 500 / 480 / 2)
    offset_from_centre = recording["landmarks"].mean(1) - recording["size"] / 2
    position_in_pixels = np.column_stack([offset_from_centre, focal_length])
    return np.asarray(position_in_pixels * _EYE_SPAN_MM / recording["eye_span"][:, None])


def _convert_rotation(pose: FloatArray) -> FloatArray:
    """Convert wsau's Euler angles (Rz Ry Rx, degrees) to OpenFace's (Rx Ry Rz, radians)."""
    angles = np.radians(pose * (-1, -1, 1)).T
    sin_y, sin_x, sin_z = np.sin(angles)
    cos_y, cos_x, cos_z = np.cos(angles)
    return np.column_stack(
        [
            np.arctan2(cos_z * sin_x - sin_z * sin_y * cos_x, cos_y * cos_x),
            np.arcsin(np.clip(cos_z * sin_y * cos_x + sin_z * sin_x, -1, 1)),
            np.arctan2(sin_z * cos_x - cos_z * sin_y * sin_x, cos_z * cos_y),
        ]
    )
