"""Reading CK+ and UNBC-McMaster in the directory layouts that their owners distribute."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from wsau_app.core.arrays import FloatArray
from wsau_app.core.errors import WsauError, convert_os_error
from wsau_app.datasets.sample import Sample, create_votes
from wsau_app.learning.knowledge import NEUTRAL
from wsau_app.media.sources import IMAGE_SUFFIXES, find_files

_CK_EMOTIONS = (NEUTRAL, "anger", "contempt", "disgust", "fear", "happiness", "sadness", "surprise")
_CK_AUS = (1, 2, 4, 5, 6, 7, 9, 10, 11, 12, 14, 15, 16, 17, 18, 20, 23, 24, 25, 26, 27, 28, 43)
_UNBC_AUS = (4, 6, 7, 9, 10, 12, 20, 25, 26, 43)


def list_database_samples(directory: Path) -> list[Sample] | None:
    """The database's labelled frames, or None if `directory` contains neither database."""
    if _find_subdirectory(directory, "cohn-kanade-images").is_dir():
        return list(_iter_ck_plus_samples(directory))
    if _is_unbc(directory):
        return list(_iter_unbc_samples(directory))
    return None


def get_evaluated_aus(directory: Path) -> tuple[int, ...]:
    """The AUs that the paper reports for this database regardless of prevalence, if any."""
    return _UNBC_AUS if _is_unbc(directory) else ()


def read_landmarks(path: Path) -> FloatArray:
    """68 x (x, y). UNBC-McMaster's files lack the two inner mouth corners, which are unused."""
    points = _read_number_table(path)
    if np.shape(points) not in ((66, 2), (68, 2)):
        raise WsauError(f"{path}: expected 66 or 68 lines of x and y")
    return np.insert(points, [60, 63], np.nan, axis=0) if len(points) == 66 else np.array(points)


def _iter_ck_plus_samples(directory: Path) -> Iterator[Sample]:
    """For each sequence with an emotion label: the first frame as neutral, and the last frame."""
    image_root = _find_subdirectory(directory, "cohn-kanade-images")
    emotion_root = _find_subdirectory(directory, "Emotion")
    facs_root = _find_subdirectory(directory, "FACS")
    landmark_root = _find_subdirectory(directory, "Landmarks")
    for parent, paths in groupby(find_files(image_root, IMAGE_SUFFIXES), lambda path: path.parent):
        frames = list(paths)
        sequence = parent.relative_to(image_root)
        emotion_path = next((emotion_root / sequence).glob("[!.]*_emotion.txt"), None)
        if emotion_path is None:
            continue
        code = _read_number(emotion_path)
        if code not in range(len(_CK_EMOTIONS)):
            raise WsauError(f"{emotion_path}: {code:g} is not an emotion code from 0 to 7")
        facs_path = next((facs_root / sequence).glob("[!.]*_facs.txt"), None)
        peak_aus = _read_au_labels(facs_path, _CK_AUS) if facs_path else {}
        peak = frames[-1], _CK_EMOTIONS[int(code)], peak_aus
        neutral = frames[0], NEUTRAL, dict.fromkeys(_CK_AUS, False)
        for path, expression, aus in [neutral, peak] if len(frames) > 1 else [peak]:
            yield Sample(
                path,
                create_votes(expression),
                subject=sequence.parts[0],
                clip=sequence.as_posix(),
                aus=aus,
                landmarks_path=landmark_root / sequence / f"{path.stem}_landmarks.txt",
            )


def _is_unbc(directory: Path) -> bool:
    return all(_find_subdirectory(directory, name).is_dir() for name in ("Images", "Frame_Labels"))


def _iter_unbc_samples(directory: Path) -> Iterator[Sample]:
    """A frame is labelled as pain if its PSPI score is above 0, and as neutral if it has no AU."""
    image_root = _find_subdirectory(directory, "Images")
    label_root = _find_subdirectory(directory, "Frame_Labels")
    landmark_root = _find_subdirectory(directory, "AAM_landmarks")
    for path in find_files(image_root, IMAGE_SUFFIXES):
        sequence = path.parent.relative_to(image_root)
        label_path = sequence / f"{path.stem}_facs.txt"
        aus = _read_au_labels(label_root / "FACS" / label_path, _UNBC_AUS)
        if _read_number(label_root / "PSPI" / label_path) > 0:
            expression = "pain"
        else:
            expression = "no pain" if any(aus.values()) else NEUTRAL
        yield Sample(
            path,
            create_votes(expression),
            subject=sequence.parts[0],
            clip=sequence.as_posix(),
            aus=aus,
            landmarks_path=landmark_root / sequence / f"{path.stem}_aam.txt",
        )


def _find_subdirectory(directory: Path, name: str) -> Path:
    """`directory / name`, unless unzipping nested it in a directory named after the archive."""
    archive_names = name, f"extended-{name}", f"{name}_labels"
    nested_paths = (directory / archive_name / name for archive_name in archive_names)
    return next((path for path in nested_paths if path.is_dir()), directory / name)


def _read_au_labels(facs_path: Path, coded_aus: tuple[int, ...]) -> dict[int, bool]:
    """A listed AU is present even at intensity 0, which means that its intensity was not coded."""
    present_aus = {row[0] for row in _read_number_table(facs_path)}
    return {au: au in present_aus for au in coded_aus}


def _read_number(path: Path) -> float:
    rows = _read_number_table(path)
    if not rows or len(rows[0]) != 1:
        raise WsauError(f"{path}: expected one number")
    return rows[0][0]


def _read_number_table(path: Path) -> list[list[float]]:
    try:
        lines = path.read_text(encoding="ascii").splitlines()
        rows = [[float(token) for token in line.split()] for line in lines if line.strip()]
        if len({len(row) for row in rows}) > 1:
            raise ValueError
    except OSError as error:
        raise convert_os_error(path, error) from None
    except ValueError:
        raise WsauError(f"{path}: expected a table of numbers") from None
    return rows
