# /// script
# requires-python = "==3.12.*"
# dependencies = ["mediapipe==0.10.21"]
# ///
"""The reference: OpenCV and MediaPipe's FaceMesh in one plain loop, and nothing else.

    uv run benchmarks/plain_loop.py FILE_OR_DIRECTORY

It runs in an environment of its own, because MediaPipe 0.10.21 needs Python 3.12 and NumPy 1.
"""

import sys
from pathlib import Path
from typing import Any

import cv2
import mediapipe as mp
import numpy as np


def find_points(mesh: Any, bgr: Any) -> list[Any]:
    faces = mesh.process(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)).multi_face_landmarks or []
    return [np.array([(point.x, point.y, point.z) for point in face.landmark]) for face in faces]


def main(source: Path) -> None:
    paths = (
        sorted(p for p in source.rglob("*.*") if p.suffix != ".csv")
        if source.is_dir()
        else [source]
    )
    has_images = paths[0].suffix == ".jpg"
    with mp.solutions.face_mesh.FaceMesh(
        static_image_mode=has_images, refine_landmarks=True
    ) as mesh:
        for path in paths:
            if has_images:
                find_points(mesh, cv2.imread(str(path)))
                continue
            capture = cv2.VideoCapture(str(path))
            while (frame := capture.read()[1]) is not None:
                find_points(mesh, frame)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
