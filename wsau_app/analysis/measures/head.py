"""Each row's source, frame, time and face id, and the face's box and head pose."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import numpy as np

from wsau_app.analysis.measures.measure import ColumnSpec, Measure, mask_faceless_rows
from wsau_app.core.options import ExportOptions
from wsau_app.learning.model import Model
from wsau_app.recording.recording import Recording
from wsau_app.storage.csv_text import INTEGER_FORMAT, TEXT_FORMAT, ColumnGroup, escape_path
from wsau_app.vision.face import Face


class Head(Measure):
    def declare_columns(self, model: Model) -> Iterator[ColumnSpec]:
        yield ColumnSpec("box", (4,), "f8")
        yield ColumnSpec("pose", (3,), "f8")
        yield ColumnSpec("confidence", (), "f8")  # the mesh's probability that this is a face
        yield ColumnSpec("eye_span", (), "f8")  # frontal outer-corner distance, in pixels
        yield ColumnSpec("region", (4,), "f8")  # the crop that was measured

    def measure(self, face: Face, model: Model) -> tuple[Any, ...]:
        confidence = 1 / (1 + math.exp(-face.mesh.face_logit))
        return face.mesh.box, face.pose, confidence, face.alignment.scale, face.mesh.crop_region

    def build_table_columns(
        self, recording: Recording, options: ExportOptions
    ) -> Iterator[ColumnGroup]:
        source = escape_path(recording.provenance.source.label)
        yield ColumnGroup(["source"], TEXT_FORMAT, np.full(len(recording), source, object))
        yield ColumnGroup(["frame"], INTEGER_FORMAT, recording["frame"])
        yield ColumnGroup(["time_s"], ".4f", recording["time_s"])
        face_ids = mask_faceless_rows(recording, recording["face_id"])
        yield ColumnGroup(["face_id"], INTEGER_FORMAT, face_ids)
        yield ColumnGroup(["success"], INTEGER_FORMAT, recording.has_face.astype(int))
        yield ColumnGroup(["box_x", "box_y", "box_w", "box_h"], ".1f", recording["box"])
        yield ColumnGroup(["yaw", "pitch", "roll"], ".1f", recording["pose"])


class CaptureTime(Measure):
    def build_table_columns(
        self, recording: Recording, options: ExportOptions
    ) -> Iterator[ColumnGroup]:
        if recording.provenance.source.is_live:
            times = (datetime.fromtimestamp(seconds).astimezone() for seconds in recording["clock"])
            texts = [time.isoformat(timespec="milliseconds") for time in times]
            yield ColumnGroup(["clock"], TEXT_FORMAT, np.array(texts, object))
