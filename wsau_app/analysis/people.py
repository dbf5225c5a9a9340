"""Matches the people in a coder's corrections to a recording's face ids."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from wsau_app.core.arrays import BoolArray, FloatArray
from wsau_app.recording.baseline import IntervalBaseline
from wsau_app.recording.corrections import Anchor, PersonCorrections
from wsau_app.recording.recording import Recording, concatenate_chunks

_ANCHOR_TOLERANCE_S = 0.25  # a new analysis may miss the face in the anchor's exact frame
_NO_MATCH_COST = 99
_REQUIRED_COLUMNS = (
    "frame",
    "time_s",
    "face_id",
    "box",
    "linear_scores",
    "pose",
    "withholding_scores",
)


@dataclass
class ResolvedPeople:
    """The corrections of each `face_id` in one analysis. Merged ids map to the lowest of them."""

    people: dict[int, PersonCorrections] = field(default_factory=dict)
    merged_ids: dict[int, int] = field(default_factory=dict)
    baselines: dict[int | None, IntervalBaseline] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @classmethod
    def resolve(
        cls, people: Sequence[PersonCorrections], chunks: Iterable[Recording]
    ) -> ResolvedPeople:
        """`chunks` is the whole unscored recording, read only if there are `people`."""
        resolved = cls()
        if not people:
            return resolved
        measured = _select_relevant_rows(people, chunks)
        for person in people:
            matched_ids = {find_anchored_face(measured, anchor) for anchor in person.anchors}
            resolved._assign_person(person, matched_ids)
        for face_id, person in resolved.people.items():
            if not person.baseline_interval:
                continue
            merged = resolved.merge_ids(measured)
            baseline = IntervalBaseline.from_recording(merged, face_id, *person.baseline_interval)
            if baseline:
                resolved.baselines[face_id] = baseline
            else:
                resolved.problems.append(
                    f"{_describe_person(person)} cannot be read in the stretch chosen as rest"
                )
        return resolved

    def merge_ids(self, chunk: Recording) -> Recording:
        """Replace each merged id with its target, except in frames that contain both."""
        face_ids = chunk["face_id"]
        for merged_id, target_id in self.merged_ids.items():
            has_target = np.isin(chunk["frame"], chunk["frame"][face_ids == target_id])
            face_ids = np.where((face_ids == merged_id) & ~has_target, target_id, face_ids)
        return chunk.with_columns(face_id=face_ids)

    def _assign_person(self, person: PersonCorrections, matched_ids: set[int | None]) -> None:
        """People who match the same face in a new analysis are merged, unless names conflict."""
        face_ids = {
            self.merged_ids.get(face_id, face_id) for face_id in matched_ids if face_id is not None
        }
        assigned_ids = face_ids & set(self.people)
        names = {person.name, *(self.people[face_id].name for face_id in assigned_ids)} - {""}
        if not face_ids or len(names) > 1:
            self.problems.append(
                f"the corrections of {_describe_person(person)} fit no face in this analysis"
            )
            return
        for face_id in assigned_ids:
            person = person.merge(self.people.pop(face_id))
        lowest_id = min(face_ids)
        self.people[lowest_id] = person
        for merged_id, target_id in self.merged_ids.items():
            if target_id in face_ids:
                self.merged_ids[merged_id] = lowest_id
        self.merged_ids |= dict.fromkeys(face_ids - {lowest_id}, lowest_id)


def create_anchor(recording: Recording, face_id: int, time_s: float) -> Anchor:
    """The center of the face's box, in the frame nearest to `time_s` that contains it."""
    rows = np.flatnonzero(recording["face_id"] == face_id)
    row = rows[np.abs(recording["time_s"][rows] - time_s).argmin()]
    left, top, width, height = recording["box"][row].tolist()
    return Anchor(recording["time_s"].item(row), round(left + width / 2), round(top + height / 2))


def find_anchored_face(recording: Recording, anchor: Anchor) -> int | None:
    """The `face_id` whose box contains `anchor`, and is nearest to it in time and position."""
    window_s = anchor.time_s - _ANCHOR_TOLERANCE_S, anchor.time_s + _ANCHOR_TOLERANCE_S
    candidates = recording.select_rows(slice(*np.searchsorted(recording["time_s"], window_s)))
    corners, sizes = candidates["box"][:, :2], candidates["box"][:, 2:]
    center_offsets = np.abs(((anchor.x, anchor.y) - corners) / sizes - 0.5).max(1)
    time_offsets = abs(candidates["time_s"] - anchor.time_s)
    costs = np.where(center_offsets < 0.5, center_offsets + 10 * time_offsets, _NO_MATCH_COST)
    return int(candidates["face_id"][costs.argmin()]) if (costs < _NO_MATCH_COST).any() else None


def mask_intervals(times: FloatArray, intervals: Iterable[Sequence[float]]) -> BoolArray:
    """Whether each of the sorted `times` is in any of the half-open `intervals`, [start, end)."""
    bounds = np.reshape([interval[:2] for interval in intervals], (-1, 2))
    start_indices, end_indices = np.searchsorted(times, bounds - 1e-6).T
    start_counts = np.bincount(start_indices, minlength=len(times) + 1)
    end_counts = np.bincount(end_indices, minlength=len(times) + 1)
    return np.asarray((start_counts - end_counts).cumsum()[:-1] > 0)


def _select_relevant_rows(
    people: Sequence[PersonCorrections], chunks: Iterable[Recording]
) -> Recording:
    """The rows that are near an anchor or inside a baseline interval of `people`."""
    intervals = [
        (anchor.time_s - _ANCHOR_TOLERANCE_S, anchor.time_s + _ANCHOR_TOLERANCE_S)
        for person in people
        for anchor in person.anchors
    ]
    intervals += [person.baseline_interval for person in people if person.baseline_interval]
    selections = (chunk.select_rows(mask_intervals(chunk["time_s"], intervals)) for chunk in chunks)
    return concatenate_chunks([rows.select_columns(_REQUIRED_COLUMNS) for rows in selections])


def _describe_person(person: PersonCorrections) -> str:
    return f"'{person.name}'" if person.name else "a face"
