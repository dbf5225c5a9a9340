"""Corrections applied to synthetic scores, and to a new analysis with different face ids."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.commands import read_rows, run_wsau
from tests.support.paths import GOLDEN, SAVED
from tests.support.synthetic_examples import create_scored_recording
from wsau_app.analysis.events import find_events
from wsau_app.analysis.people import ResolvedPeople
from wsau_app.recording.corrections import Anchor, Edit, PersonCorrections

EARLY_ANCHOR = Anchor(0.1, 5, 5)
LATE_ANCHOR = Anchor(1.5, 5, 5)


def create_corrected_recording(pattern, au, frames, present, scored_au=12):
    """With one edit, which sets `au` to `present` in the range `frames`."""
    recording = create_scored_recording(pattern, scored_au)
    person = PersonCorrections(edits=(Edit(au, frames.start / 30, frames.stop / 30, present),))
    return replace(recording, provenance=replace(recording.provenance, people={0: person}))


def create_tracked_recording(face_ids):
    """One frame for each of `face_ids`, all with the same box."""
    frame_count = len(face_ids)
    return create_scored_recording("x" * frame_count).with_columns(
        face_id=np.array(face_ids),
        box=np.tile([0.0, 0, 10, 10], (frame_count, 1)),
        linear_scores=np.zeros(frame_count),
        pose=np.zeros(frame_count),
        withholding_scores=np.zeros(frame_count),
    )


@given(
    st.text("x.?", min_size=30, max_size=30), st.integers(0, 29), st.integers(1, 9), st.booleans()
)
def test_edit_overrides_the_scores(pattern, first_frame, frame_count, present):
    frames = range(first_frame, first_frame + frame_count)
    events = find_events([create_corrected_recording(pattern, 12, frames, present)])
    event_by_frame = {
        frame: event for event in events for frame in range(event.onset_frame, event.offset_frame)
    }
    for frame in range(first_frame, min(frames.stop, len(pattern))):
        if present:
            assert event_by_frame[frame].corrected
        else:
            assert frame not in event_by_frame


def test_removal_inside_a_bridged_gap_splits_the_event():
    recording = create_corrected_recording("xxx...xxx", 12, range(4, 5), present=False)
    events = find_events([recording])
    assert [(event.onset_frame, event.offset_frame) for event in events] == [(0, 3), (6, 9)]


@pytest.mark.parametrize(("au", "frame_count"), [(45, 30), (43, 5)])
def test_added_eye_closure_keeps_its_au_at_any_duration(au, frame_count):
    frames = range(2, 2 + frame_count)
    recording = create_corrected_recording("." * 40, au, frames, present=True, scored_au=43)
    (event,) = find_events([recording])
    assert event.au == au


def test_face_ids_of_one_person_are_merged():
    person = PersonCorrections((EARLY_ANCHOR, LATE_ANCHOR), "Ann")
    resolved = ResolvedPeople.resolve([person], [create_tracked_recording([3] * 30 + [7] * 30)])
    assert resolved.people == {3: person}
    assert resolved.merged_ids == {7: 3}


def test_people_with_one_face_id_are_merged():
    edit = Edit(12, 1, 2, True)
    named = PersonCorrections((EARLY_ANCHOR,), "Ann")
    edited = PersonCorrections((LATE_ANCHOR,), edits=(edit,))
    resolved = ResolvedPeople.resolve([named, edited], [create_tracked_recording([0] * 60)])
    assert resolved.people[0].name == "Ann"
    assert resolved.people[0].edits == (edit,)
    assert resolved.problems == []


def test_people_with_different_names_are_not_merged():
    ann = PersonCorrections((EARLY_ANCHOR,), "Ann")
    ben = PersonCorrections((LATE_ANCHOR,), "Ben")
    resolved = ResolvedPeople.resolve([ann, ben], [create_tracked_recording([0] * 60)])
    assert resolved.people == {0: ann}
    (problem,) = resolved.problems
    assert "'Ben' fit no face" in problem


def test_format_1_corrections_load_completely(tmp_path):
    shutil.copy(GOLDEN / "clip.mp4", tmp_path)
    shutil.copy(SAVED / "clip.mp4.corrections.json", tmp_path)
    run_wsau("analyze", tmp_path / "clip.mp4", "-o", tmp_path / "a.csv", "--events", "--elan")
    (added,) = (row for row in read_rows(tmp_path / "a.events.csv") if row["corrected"] == "1")
    assert added["au"] == "AU04"
    assert added["face_name"] == "Eileen"
    assert added["baseline"] == "0-0.2 s"
    assert "hello" in (tmp_path / "a.eaf").read_text(encoding="utf-8")
