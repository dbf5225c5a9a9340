"""The measurements that were made live, saved beside the recording's video.

The video is lossy, so measuring it again would not reproduce the recording's table.
The file is a zip of `header.json` and `rows`, whose layout the header describes.
"""

import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wsau_app.recording.recording import Chunks, Provenance, Recording, read_chunks
from wsau_app.storage.versioned_json import Document, JsonFormat, convert_read_errors

_FORMAT = JsonFormat("wsau live measurements")
_HEADER_MEMBER = "header.json"
_ROWS_MEMBER = "rows"
_DAMAGE_MESSAGE = "these live measurements are damaged; remove the file to measure the video again"


def get_measurements_path(video_path: Path) -> Path:
    return video_path.with_name(f"{video_path.name}.measurements.zip")


def write_live_measurements(
    path: Path, chunks: Iterable[Recording], provenance: Provenance, max_faces: int
) -> Chunks:
    """Yield `chunks` while writing them. The file is complete once they are exhausted."""
    columns = []
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open(_ROWS_MEMBER, "w", force_zip64=True) as member:
            for chunk in chunks:
                rows = chunk.to_array()
                columns = rows.dtype.descr
                member.write(rows.tobytes())
                yield chunk
        header = {**_describe_inputs(provenance, max_faces), "columns": columns}
        archive.writestr(_HEADER_MEMBER, _FORMAT.serialize(header))


@dataclass(frozen=True)
class LiveMeasurements:
    path: Path
    checksum: int
    saved_dtype: np.dtype[np.void]

    @classmethod
    def find(cls, provenance: Provenance, max_faces: int) -> LiveMeasurements | None:
        """The file beside the source, if it was made from this video with these settings."""
        source = provenance.source
        if source.is_image or not (path := get_measurements_path(source.file)).is_file():
            return None
        with convert_read_errors(path, _DAMAGE_MESSAGE), zipfile.ZipFile(path) as archive:
            header = _FORMAT.parse(archive.read(_HEADER_MEMBER))
            inputs = _describe_inputs(provenance, max_faces)
            if any(header[key] != value for key, value in inputs.items()):
                return None
            saved_dtype = np.dtype([tuple(column) for column in header["columns"]])
            return cls(path, archive.getinfo(_ROWS_MEMBER).CRC, saved_dtype)

    def read_chunks(self, provenance: Provenance, dtype: np.dtype[np.void]) -> Chunks:
        """Yield chunks with the columns of `dtype`. A column that the file lacks is NaN."""
        with convert_read_errors(self.path, _DAMAGE_MESSAGE), zipfile.ZipFile(self.path) as archive:
            # Verify first, because the caller may already have written a yielded chunk.
            if damaged_member := archive.testzip():
                raise ValueError(f"checksum mismatch in {damaged_member}")
            with archive.open(_ROWS_MEMBER) as member:
                for chunk in read_chunks(member, provenance, self.saved_dtype):
                    rows = np.empty(len(chunk), dtype)
                    for name in dtype.names or ():
                        rows[name] = chunk.columns.get(name, np.nan)
                    yield Recording.from_array(rows, provenance)


def _describe_inputs(provenance: Provenance, max_faces: int) -> Document:
    return {
        "video_sha256": provenance.source.compute_sha256(),
        "model_sha256": provenance.model.sha256,
        "max_faces": max_faces,
    }
