"""Reads the AU table of a live recording that has no video, as a `Recording`."""

from pathlib import Path

import numpy as np

from wsau_app.analysis.measures.registry import get_row_dtype
from wsau_app.core.arrays import BoolArray, FloatArray
from wsau_app.core.errors import WsauError
from wsau_app.core.facs import WITHHOLDING_REASONS, format_au, get_region_matrix
from wsau_app.export.sidecar import Sidecar
from wsau_app.learning.model import convert_strengths_to_scores
from wsau_app.recording.recording import NO_FACE, Provenance, Recording
from wsau_app.storage.sheets import normalize_heading, read_sheet

_NUMERIC_COLUMNS = ("frame", "time_s", "face_id", "speaking", "yaw", "pitch", "roll")
_BOX_COLUMNS = ("box_x", "box_y", "box_w", "box_h")


def read_au_table(path: Path, provenance: Provenance) -> tuple[Recording, str]:
    """The unscored recording, and the names of any baselines that are already applied to it."""
    model = provenance.model
    sidecar = Sidecar.read(path)
    if sidecar and sidecar.settings.get("model_sha256") != model.sha256:
        raise WsauError(f"{path}: was recorded with another model than this study's")
    if sidecar and sidecar.settings.get("format") != "wsau":
        raise WsauError(f"{path}: is in OpenFace's format, and a study needs wsau's, or the video")
    required_keys = {"withheld", *_NUMERIC_COLUMNS}
    sheet = read_sheet(path, required_keys.issubset, "the columns of wsau's own AU table")
    headings = [*_NUMERIC_COLUMNS, *_BOX_COLUMNS, *map(format_au, model.aus)]
    keys = [normalize_heading(heading) for heading in headings]
    rows = [cells for _, cells in sheet.iter_records()]
    try:
        texts = [[row[key].replace(",", ".") or "nan" for key in keys] for row in rows]
        values = np.array(texts, float)
        frames, times, face_ids, speaking = values[:, :4].T
        if not ((np.diff(frames) >= 0).all() and (np.diff(times) >= 0).all() and times[0] >= 0):
            raise ValueError("its rows are out of order")
    except (KeyError, IndexError, ValueError) as error:
        raise WsauError(f"{path}: is not the AU table of one recording ({error})") from None
    poses, boxes, strengths = np.split(values[:, 4:], [3, 7], axis=1)
    table = np.zeros(len(rows), get_row_dtype(model))
    table["frame"] = frames
    table["time_s"] = times
    table["speaking"] = speaking
    table["face_id"] = np.nan_to_num(face_ids, nan=NO_FACE)
    table["pose"] = poses
    table["box"] = boxes
    table["eye_span"] = 0.6 * boxes[:, _BOX_COLUMNS.index("box_w")]
    table["linear_scores"] = convert_strengths_to_scores(strengths)
    table["withholding_scores"] = _infer_withholding_scores(
        np.isnan(strengths), [row["withheld"] for row in rows], model.aus
    )
    baseline_names = " and ".join(sidecar.baseline_names) if sidecar else ""
    return Recording.from_array(table, provenance), baseline_names


def _infer_withholding_scores(
    is_missing: BoolArray, withheld_cells: list[str], aus: tuple[int, ...]
) -> FloatArray:
    """Row x reason x face region: 1 where the row names the reason and has no AU of the region."""
    is_region_withheld = ~(~is_missing @ get_region_matrix(aus).T)
    is_named = [[reason in cell for reason in WITHHOLDING_REASONS] for cell in withheld_cells]
    has_reason = np.reshape(is_named, (-1, len(WITHHOLDING_REASONS), 1))
    return np.asarray(has_reason & is_region_withheld[:, None], np.float32)
