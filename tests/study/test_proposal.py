"""The participants and logs that are proposed from file names."""

import pytest

from wsau_app.study.proposal import load_or_propose_manifest, propose_participants


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("sub-01/sub-01_run-1 sub-01/sub-01_run-2 sub-02/sub-02_run-1", "sub-01 sub-01 sub-02"),
        ("2026-03-01_P7_cam2 2026-03-02_P10_cam2", "P7 P10"),
        ("anna_1 anna_2 ben_1", "anna anna ben"),
        ("happy_007 sad_007 happy_012", "007 007 012"),
        ("anna/video ben/video", "anna ben"),
    ],
)
def test_participants_are_proposed_from_names(names, expected):
    assert propose_participants(names.split()) == expected.split()


@pytest.mark.parametrize(
    ("file_names", "expected"),
    [
        ("p1_ses-1.mp4 p1_ses-2.mp4 p1_ses-1_events.tsv", ["p1_ses-1_events.tsv", ""]),
        (
            "sub-02.mp4 01_a_2024-03-02_10h02.11.csv 02_a_2024-03-02_11h00.11.csv",
            ["02_a_2024-03-02_11h00.11.csv"],
        ),
        ("P2.partial.csv P3.partial.csv P3.camera.partial.mp4 P3.markers.partial.csv", ["", ""]),
    ],
)
def test_only_a_matching_log_is_proposed_for_a_recording(tmp_path, file_names, expected):
    for name in file_names.split():
        (tmp_path / name).touch()
    assert [row["trials"] for row in load_or_propose_manifest(tmp_path).rows] == expected
