"""Reads and compares what a test video shows."""

import pytest

from tests.support.commands import get_strengths


def read_frame_number(frame):
    return round((frame.image.to_rgb()[8:24, :, 1].mean(0) > 150).sum() / 4)


def assert_same_face(row, reference, tolerance=0.1):
    assert float(row["box_x"]) == pytest.approx(float(reference["box_x"]), abs=3)
    assert float(row["box_w"]) == pytest.approx(float(reference["box_w"]), abs=3)
    assert get_strengths(row) == pytest.approx(get_strengths(reference), abs=tolerance)
