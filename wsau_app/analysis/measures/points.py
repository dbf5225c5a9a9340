"""The face's landmarks, in pixels."""

from collections.abc import Iterator

from wsau_app.analysis.measures.measure import ColumnSpec, Measure
from wsau_app.core.arrays import FloatArray
from wsau_app.core.landmarks import INDICES_IN_68
from wsau_app.core.options import ExportOptions
from wsau_app.learning.model import Model
from wsau_app.recording.recording import Recording
from wsau_app.storage.csv_text import ColumnGroup
from wsau_app.vision.face import Face
from wsau_app.vision.geometry import MESH_68


class Points(Measure):
    def declare_columns(self, model: Model) -> Iterator[ColumnSpec]:
        yield ColumnSpec("landmarks", (68, 2))  # the 68-point scheme, jaw included

    def measure(self, face: Face, model: Model) -> Iterator[FloatArray]:
        yield face.mesh.points[MESH_68, :2]

    def build_table_columns(
        self, recording: Recording, options: ExportOptions
    ) -> Iterator[ColumnGroup]:
        if options.points:
            yield from build_point_columns(recording["landmarks"][:, INDICES_IN_68])


def build_point_columns(points: FloatArray) -> Iterator[ColumnGroup]:
    """Columns `x_0`, ... and then `y_0`, ... for `points`, which is row x point x (x, y)."""
    for axis_index, axis_name in enumerate("xy"):
        names = [f"{axis_name}_{index}" for index in range(points.shape[1])]
        yield ColumnGroup(names, ".1f", points[:, :, axis_index])
