"""The list of measures, and the function that runs them on frames."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from wsau_app.analysis.measures.action_units import ActionUnits, Sides
from wsau_app.analysis.measures.expressions import Expressions
from wsau_app.analysis.measures.gaze import Gaze
from wsau_app.analysis.measures.head import CaptureTime, Head
from wsau_app.analysis.measures.measure import ColumnSpec, Measure
from wsau_app.analysis.measures.points import Points
from wsau_app.analysis.measures.speech import Speech
from wsau_app.analysis.measures.visibility import Visibility
from wsau_app.analysis.smoothing import TemporalFilter
from wsau_app.learning.model import Model
from wsau_app.media.frame import Frame
from wsau_app.recording.recording import FRAME_COLUMNS, NO_FACE, Provenance, Recording
from wsau_app.vision.face import Face

MEASURES: list[Measure] = [
    Head(),
    ActionUnits(),
    Points(),
    CaptureTime(),
    Visibility(),
    Gaze(),
    Speech(),
    Sides(),
    Expressions(),
]


class FrameFaces(NamedTuple):
    """A frame's faces by `face_id`, without its image, which is large."""

    frame_values: tuple[Any, ...]
    """The values of `FRAME_COLUMNS`, except `face_id`."""
    faces: Mapping[int, Face]

    @classmethod
    def from_frame(cls, frame: Frame, faces: Mapping[int, Face]) -> FrameFaces:
        time_s = np.nan if frame.time_s is None else frame.time_s
        timestamp = frame.capture_time.timestamp() if frame.capture_time else np.nan
        size = frame.image.width, frame.image.height
        return cls((frame.index, time_s, size, timestamp), faces)


def measure_frames(frames: Iterable[FrameFaces], provenance: Provenance) -> Recording:
    """Run each stage on all faces before the next, because the networks evict the CPU caches."""
    model = provenance.model
    dtype = get_row_dtype(model)
    frames = list(frames)
    faces = [face for frame in frames for face in frame.faces.values()]
    for cached_property_name in ("grey_patch", "network_output"):
        for face in faces:
            getattr(face, cached_property_name)
    values_by_measure = [
        [tuple(measure.measure(face, model)) for face in faces] for measure in MEASURES
    ]
    values_by_face = map(chain.from_iterable, zip(*values_by_measure, strict=True))
    rows = []
    for frame_values, face_ids in frames:
        rows += [(*frame_values, face_id, *next(values_by_face)) for face_id in face_ids]
        if not face_ids:
            missing_values = [np.nan] * (len(dtype.descr) - len(FRAME_COLUMNS))
            rows.append((*frame_values, NO_FACE, *missing_values))
    return Recording.from_array(np.array(rows, dtype), provenance)


@lru_cache(maxsize=8)
def get_row_dtype(model: Model) -> np.dtype[np.void]:
    fields = [(spec.name, spec.dtype, spec.shape) for spec in _list_column_specs(model)]
    return np.dtype([*FRAME_COLUMNS, *fields])


def get_temporal_filters(model: Model) -> dict[str, TemporalFilter]:
    specs = _list_column_specs(model)
    return {spec.name: spec.temporal_filter for spec in specs if spec.temporal_filter}


def _list_column_specs(model: Model) -> list[ColumnSpec]:
    return [spec for measure in MEASURES for spec in measure.declare_columns(model)]
