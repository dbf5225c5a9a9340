"""Extracting the features of the single face in each training image, with caching."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wsau_app.core.arrays import BoolArray
from wsau_app.core.concurrency import create_thread_pool
from wsau_app.core.errors import InstallError, WsauError, convert_os_error
from wsau_app.core.facs import (
    FACE_REGIONS,
    WITHHOLDING_REASONS,
    format_withheld_labels,
    list_withheld_labels,
)
from wsau_app.core.progress import ProgressCallback, ProgressUpdate, ignore_progress
from wsau_app.storage import cache
from wsau_app.vision.features.blocks import ALL_BLOCKS, Features

# A face smaller than this fraction of the largest one does not make the image's label ambiguous.
_MIN_RELATIVE_FACE_SIZE = 2 / 3


@dataclass(frozen=True)
class ExtractionResult:
    """One entry for each image."""

    features: Features
    """Valid where `face_counts` is 1."""
    face_counts: list[int]
    content_hashes: list[bytes]
    """A hash of the file, empty if it could not be read."""
    errors: dict[int, str]
    """Error messages by image index."""
    withholding_flags: BoolArray
    """Image x withholding reason x face region."""

    @classmethod
    def create_empty(cls, image_count: int) -> ExtractionResult:
        flags_shape = image_count, len(WITHHOLDING_REASONS), len(FACE_REGIONS)
        return cls(
            features=Features(ALL_BLOCKS, np.zeros((image_count, ALL_BLOCKS.size), np.float32)),
            face_counts=[0] * image_count,
            content_hashes=[],
            errors={},
            withholding_flags=np.zeros(flags_shape, bool),
        )

    def describe_withholding(self, index: int) -> str:
        """The reasons if every region of the face in image `index` is withheld, or else ''."""
        flags = self.withholding_flags[index]
        return format_withheld_labels(list_withheld_labels(flags)) if flags.any(0).all() else ""


def extract_features(
    paths: list[Path], progress: ProgressCallback = ignore_progress
) -> ExtractionResult:
    result = ExtractionResult.create_empty(len(paths))
    for index, path in enumerate(paths):
        progress(ProgressUpdate("Checking pictures", index + 1, len(paths)))
        try:
            result.content_hashes.append(_hash_file(path))
        except OSError as error:
            result.content_hashes.append(b"")
            result.errors[index] = str(convert_os_error(path, error))

    def store_payload(index: int, payload: bytes) -> None:
        result.face_counts[index] = payload[0]
        if face_bytes := payload[1:]:
            values = np.frombuffer(face_bytes, np.float32)
            features, withholding_scores = np.split(values, [ALL_BLOCKS.size])
            result.features.values[index] = features
            result.withholding_flags[index].flat = withholding_scores > 0

    uncached_keys: dict[int, str] = {}
    for index, content_hash in enumerate(result.content_hashes):
        if content_hash:
            key = cache.compute_key("features", content=content_hash.hex(), blocks=ALL_BLOCKS.keys)
            if payload := cache.read_entry(key):
                store_payload(index, payload)
            else:
                uncached_keys[index] = key

    with create_thread_pool() as pool:
        outputs = pool.map_ordered(_measure_image, (paths[index] for index in uncached_keys))
        for done, (index, output) in enumerate(zip(uncached_keys, outputs, strict=True), 1):
            if isinstance(output, str):
                result.errors[index] = output
            else:
                store_payload(index, output)
                cache.write_entry(uncached_keys[index], output)
            progress(ProgressUpdate("Measuring faces", done, len(uncached_keys)))
    return result


def _hash_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _measure_image(path: Path) -> bytes | str:
    """The cache payload, or an error message if the image cannot be read.

    The payload is the face count as one byte. If that is 1, the face's features and withholding
    scores follow as float32.
    """
    # Imported here, so that training from the cache loads no image library.
    from wsau_app.media.image import read_image
    from wsau_app.vision.features.compute import compute_features
    from wsau_app.vision.tracking.search import find_faces
    from wsau_app.vision.visibility import compute_withholding_scores

    try:
        detected = find_faces(
            read_image(path), max_faces=2, min_width_fraction=_MIN_RELATIVE_FACE_SIZE
        )
    except InstallError:
        raise
    except WsauError as error:
        return str(error)
    faces = [
        face
        for face in detected
        if face.mesh.region.size >= _MIN_RELATIVE_FACE_SIZE * detected[0].mesh.region.size
    ]
    payload = bytes([len(faces)])
    if len(faces) == 1:
        payload += compute_features(faces[0]).values.tobytes()
        payload += compute_withholding_scores(faces[0]).tobytes()
    return payload
