"""The mesh and both detectors against MediaPipe 0.10.21's outputs on fixed crops."""

import numpy as np
import pytest
from PIL import Image

from tests.support.paths import GOLDEN
from wsau_app.vision.networks.detector import FAR_SIDE, NEAR_SIDE, detect_faces
from wsau_app.vision.networks.face_mesh import MESH_SIDE, run_face_mesh

EXPECTED = np.load(GOLDEN / "networks.npz")


def read_crop(side, index):
    strip = np.array(Image.open(GOLDEN / f"crops{side}.png"))
    return strip[:, index * side : (index + 1) * side].copy()


@pytest.mark.parametrize("index", range(3))
def test_mesh_points_match_mediapipe(index):
    points, logit = run_face_mesh(read_crop(MESH_SIDE, index))
    assert points == pytest.approx(EXPECTED["points"][index], abs=0.005)
    assert logit == pytest.approx(EXPECTED["logits"][index], abs=0.005)


@pytest.mark.parametrize(
    ("side", "index"),
    [(NEAR_SIDE, index) for index in range(3)] + [(FAR_SIDE, index) for index in range(5)],
)
def test_detections_match_mediapipe(side, index):
    detections = np.array(detect_faces(read_crop(side, index)))
    assert detections == pytest.approx(EXPECTED[f"detections{side}_{index}"], abs=1e-4)


@pytest.mark.parametrize("side", [NEAR_SIDE, FAR_SIDE])
def test_a_blank_image_has_no_detection(side):
    assert detect_faces(np.full((side, side, 3), 128, np.uint8)) == []
