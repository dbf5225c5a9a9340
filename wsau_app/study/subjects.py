"""Finds a manifest row's participant among a recording's faces, and their baseline."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wsau_app.analysis.main_face import find_main_face
from wsau_app.analysis.still_faces import find_still_faces
from wsau_app.core.errors import WsauError
from wsau_app.recording.baseline import Baseline, IntervalBaseline, load_baseline
from wsau_app.recording.corrections import Interval
from wsau_app.recording.recording import Recording
from wsau_app.study.manifest import ManifestRow


class Subject(NamedTuple):
    """Its methods take the unscored recording after `Scorer.merge_ids`."""

    participant: str
    face: str
    """A `face_id` or a name from Review; empty for the default choice."""
    baseline: Interval | Baseline | None

    @classmethod
    def from_row(cls, row: ManifestRow) -> Subject:
        if not row.participant:
            raise WsauError("the row names no participant")
        baseline = row.baseline
        loaded = load_baseline(baseline) if isinstance(baseline, Path) else baseline
        return cls(row.participant, row.face, loaded)

    def find_face_id(self, recording: Recording, still_face_ids: list[int]) -> int | None:
        people = recording.provenance.people
        ids_by_name = {person.name: face_id for face_id, person in people.items() if person.name}
        if not self.face:
            moving = recording.select_rows(~np.isin(recording["face_id"], still_face_ids))
            return ids_by_name.get(self.participant, find_main_face(moving))
        if self.face.isdecimal() and int(self.face) in recording.face_ids:
            return int(self.face)
        if self.face not in ids_by_name:
            ids = ", ".join(map(str, recording.face_ids[:20])) or "none"
            raise WsauError(f"has no face '{self.face}'; its faces are {ids}")
        return ids_by_name[self.face]

    def resolve_baseline(
        self, recording: Recording, face_id: int
    ) -> Baseline | IntervalBaseline | None:
        if not isinstance(self.baseline, Interval):
            return self.baseline
        start_s, end_s = self.baseline
        if baseline := IntervalBaseline.from_recording(recording, face_id, start_s, end_s):
            return baseline
        raise WsauError(f"face {face_id} cannot be read from {start_s:g} to {end_s:g} s, its rest")


def load_subjects(rows: Iterable[ManifestRow], video_path: Path) -> list[Subject]:
    """The subjects of one video. An invalid row is skipped; running the study reports it."""
    subjects = []
    for row in rows:
        with suppress(WsauError):
            if row.video_path == video_path:
                subjects.append(Subject.from_row(row))
    return subjects


def resolve_baselines(
    subjects: Sequence[Subject], recording: Recording
) -> dict[int | None, Baseline | IntervalBaseline]:
    """By `face_id`. A subject that cannot be resolved is skipped; running the study reports it."""
    baselines: dict[int | None, Baseline | IntervalBaseline] = {}
    still_face_ids = find_still_faces(recording) if subjects else []
    for subject in subjects:
        with suppress(WsauError):
            face_id = subject.find_face_id(recording, still_face_ids)
            if face_id is not None and (baseline := subject.resolve_baseline(recording, face_id)):
                baselines[face_id] = baseline
    return baselines
