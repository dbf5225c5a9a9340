"""Corrections beside the video and in the data directory form one set."""

import os
import shutil
from dataclasses import replace

import pytest

from wsau_app.core.paths import get_data_directory
from wsau_app.media.sources import Source
from wsau_app.recording.corrections import (
    Anchor,
    Corrections,
    Edit,
    Interval,
    Mark,
    PersonCorrections,
)
from wsau_app.recording.corrections_file import load_corrections, save_corrections

ANCHOR = Anchor(0.5, 300, 240)
EARLIER_EDIT = Edit(12, 0, 1, True)
LATER_EDIT = Edit(12, 0, 0.5, False)
EARLIER = Corrections(
    people=(PersonCorrections((ANCHOR,), "Ann", Interval(0, 0.5), (EARLIER_EDIT,)),),
    marks=(Mark(0, 1, "note", "a"),),
)
LATER = Corrections(
    people=(PersonCorrections((ANCHOR,), edits=(LATER_EDIT,)),),
    marks=(Mark(1, 2, "trial"),),
)
MERGED = Corrections(
    people=(PersonCorrections((ANCHOR,), "Ann", Interval(0, 0.5), (EARLIER_EDIT, LATER_EDIT)),),
    marks=EARLIER.marks + LATER.marks,
)


@pytest.fixture
def source(clip, tmp_path):
    return Source.from_file(shutil.copy(clip, tmp_path / "a.mp4"))


def save_as_read_only(corrections, source):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)  # permissions do not apply to root
        save_corrections(corrections, source)


@pytest.fixture
def file_pair(source, tmp_path):
    """The primary and fallback files that 0.2.0 left after an edit to an unreachable video."""
    save_corrections(EARLIER, source)
    primary = tmp_path / "a.mp4.corrections.json"
    primary.rename(tmp_path / "unreachable")
    save_as_read_only(LATER, source)
    (tmp_path / "unreachable").rename(primary)
    (fallback,) = get_data_directory().rglob("*.json")
    return primary, fallback


def test_both_files_are_merged_and_the_next_save_removes_the_fallback(source, file_pair):
    primary, fallback = file_pair
    assert load_corrections(source) == MERGED
    save_corrections(MERGED, source)
    assert primary.exists()
    assert not fallback.exists()
    assert load_corrections(source) == MERGED


def test_merge_is_idempotent():
    assert MERGED.merge(LATER) == MERGED
    assert EARLIER.merge(MERGED) == MERGED


def test_deletion_in_a_read_only_directory_persists(source, file_pair):
    primary, _ = file_pair
    original = primary.read_bytes()
    without_marks = replace(MERGED, marks=())
    save_as_read_only(without_marks, source)
    assert load_corrections(source) == without_marks
    assert primary.read_bytes() == original
