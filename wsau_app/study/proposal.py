"""Heuristics that propose a study's participants, logs and log columns, for the user to check."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wsau_app.core.errors import WsauError
from wsau_app.core.options import StudyOptions
from wsau_app.export.registry import COMPANION_WRITERS
from wsau_app.export.sidecar import Sidecar
from wsau_app.media.sources import VIDEO_SUFFIXES, find_files
from wsau_app.recording.markers import MARKERS_SUFFIX, get_recording_name
from wsau_app.storage.sheets import WORKBOOK_SUFFIXES, Sheet, normalize_heading, read_sheet
from wsau_app.study.manifest import MANIFEST_FILE_NAME, Manifest, ManifestRow
from wsau_app.study.trials import list_default_duration_columns

LOG_SUFFIXES = frozenset({".csv", ".tsv", *WORKBOOK_SUFFIXES})
_COMPANION_SUFFIXES = (MARKERS_SUFFIX, *(writer.SUFFIX for writer in COMPANION_WRITERS.values()))
_DATE_PATTERN = re.compile(r"\d{4}[-_](\d\d|[A-Za-z]{3})[-_]\d\d([-_ T]\d\d[h.-]?\d\d([.-]\d+)*)?")
_PARTICIPANT_ID_PATTERN = re.compile(
    r"(?<![a-z])(?:sub(?:j|ject)?|participant|vp|id|pp?|s)[-_ ]?\d+", re.IGNORECASE
)
_STIMULUS_PATTERN = re.compile("stim|image|pic|movie|video|target|face|sound")
_CONDITION_KEYS = ("trial_type", "condition", "cond", "category", "valence")
_DEFAULT_DURATION_S = 2


def load_or_propose_manifest(path: Path) -> Manifest:
    """Read a manifest file or a directory's manifest, or else propose one without saving it."""
    if not path.is_dir():
        return Manifest.read(path)
    manifest_path = path / MANIFEST_FILE_NAME
    if manifest_path.exists():
        return Manifest.read(manifest_path)
    files = [
        file
        for file in find_files(path, VIDEO_SUFFIXES | LOG_SUFFIXES)
        if not file.name.replace(".partial.", ".").endswith(_COMPANION_SUFFIXES)
    ]
    videos = {file for file in files if file.suffix.lower() in VIDEO_SUFFIXES}
    video_keys = {(video.parent, get_recording_name(video)) for video in videos}
    recordings, logs = [], []
    for file in files:
        sidecar = Sidecar.read(file) if file.suffix.lower() in LOG_SUFFIXES else None
        is_live = file.name.endswith(".partial.csv") or (sidecar and "camera" in sidecar.inputs)
        # The AU table represents a live recording that has no video.
        is_table_only = is_live and (file.parent, get_recording_name(file)) not in video_keys
        if file in videos or is_table_only:
            recordings.append(file)
        elif not (is_live or sidecar):
            logs.append(file)
    if not recordings:
        raise WsauError(f"{path}: the directory contains no videos")
    manifest = Manifest.create_empty(manifest_path)
    add_videos(manifest, recordings)
    attach_logs(manifest, logs, manifest.rows)
    return manifest


def add_videos(manifest: Manifest, videos: Sequence[Path]) -> None:
    existing = [row.video_path for row in manifest.rows if row["path"]]
    names = [_get_relative_name(video, manifest) for video in (*existing, *videos)]
    participants = propose_participants(names)[len(existing) :]
    for video, participant in zip(videos, participants, strict=True):
        manifest.add_row({"path": video, "participant": participant})


def propose_participants(names: Sequence[str]) -> list[str]:
    """An id such as `sub-01` or `P7`, or else the first word that differs between `names`."""
    word_columns = zip(*map(_split_words, names), strict=False)
    varying = [column for column in word_columns if len(set(column)) > 1]
    # In `happy_01, sad_01, happy_02, ...` it is the number, and in `anna_1, anna_2, ...` the name.
    numeric = [column for column in varying if all(re.fullmatch(r"\d{2,4}", w) for w in column)]
    fallbacks = next(iter(numeric + varying), names)
    matches = [_PARTICIPANT_ID_PATTERN.search(name) for name in names]
    most_have_ids = sum(map(bool, matches)) > len(names) / 2
    return [
        match[0] if match and most_have_ids else fallback
        for match, fallback in zip(matches, fallbacks, strict=True)
    ]


def attach_logs(manifest: Manifest, logs: Sequence[Path], rows: Sequence[ManifestRow]) -> None:
    """Give each row the log of its participant whose name is most similar to its video's.

    A log whose name is more similar to another video of that participant is skipped.
    """
    log_names = {log: _normalize_name(_get_relative_name(log, manifest)) for log in logs}
    videos_by_participant = defaultdict(list)
    for row in manifest.rows:
        videos_by_participant[row.participant].append(row["path"])

    def count_common_words(log: Path, video: str) -> int:
        return len(set(_normalize_name(video).split()) & set(log_names[log].split()))

    for row in rows:
        participant = _normalize_name(row.participant)
        if not participant.strip():
            continue
        candidates = [log for log in logs if participant in log_names[log]]
        if not candidates:  # PsychoPy's log for `sub-01` is often `01_task.csv`
            number = _normalize_name(re.sub(r"^\D+(?=\d)", "", row.participant))
            candidates = [log for log in logs if _normalize_name(log.stem).startswith(number)]
        videos = videos_by_participant[row.participant]
        scores = {}
        for log in candidates:
            score = count_common_words(log, row["path"])
            if score >= max(count_common_words(log, video) for video in videos):
                scores[log] = score
        best_logs = [log for log, score in scores.items() if score == max(scores.values())]
        if len(best_logs) == 1:
            manifest.set_cell(row.row_number, "trials", best_logs[0])


def preview_log(path: Path) -> Sheet:
    """Read a log whose columns are unknown. The header is the first row with two filled cells."""
    return read_sheet(path, lambda row: sum(bool(cell.strip()) for cell in row) > 1, "its columns")


def propose_columns(log: Sheet, options: StudyOptions) -> StudyOptions:
    """Prefer the columns in `options`, then BIDS's, then PsychoPy's most frequent component's."""
    rows = [cells for _, cells in log.iter_records()]

    def find_heading(*keys: str) -> str:
        for key in filter(None, keys):
            if key in log.column_keys:
                return log.header[log.column_keys.index(key)]
        return ""

    def rank_onset_key(key: str) -> tuple[int, bool]:
        filled_count = sum(bool(row[key]) for row in rows)
        return -filled_count, not _STIMULUS_PATTERN.search(key)

    onset_keys = [key for key in log.column_keys if key.endswith(".started") or "onset" in key]
    onset_keys.sort(key=rank_onset_key)
    onset = find_heading(normalize_heading(options.onset), "onset", *onset_keys)
    duration_keys = normalize_heading(str(options.duration)), *list_default_duration_columns(onset)
    duration = options.duration_s or find_heading(*duration_keys) or _DEFAULT_DURATION_S
    condition = find_heading(normalize_heading(options.condition), *_CONDITION_KEYS)
    return replace(options, onset=onset, duration=duration, condition=condition)


def _get_relative_name(path: Path, manifest: Manifest) -> str:
    directory = manifest.path.parent
    relative = path.relative_to(directory) if path.is_relative_to(directory) else Path(path.name)
    return relative.with_suffix("").as_posix()


def _split_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", _DATE_PATTERN.sub(" ", name))


def _normalize_name(name: str) -> str:
    """Casefolded words with spaces around each, so that P1 is not a substring of P10."""
    return f" {' '.join(_split_words(name.casefold()))} "
