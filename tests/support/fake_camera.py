"""Stands in for `cv2.VideoCapture`. Run as a module, it is `wsau` with this as camera 0."""

import os
import time

import cv2

from tests.support import scenes


class FakeCapture:
    plugged_in = True
    frames_before_unplugging = int(os.environ.get("UNPLUG_AFTER", "1000000"))

    def __init__(self, device_index, _backend):
        self._is_opened = device_index == 0 and self.plugged_in
        self._remaining_frames = self.frames_before_unplugging
        self._bgr = scenes.render_scene(scenes.create_smiling_person(x=200))[:, :, ::-1].copy()

    def isOpened(self):  # noqa: N802
        return self._is_opened

    def set(self, *_):
        return True

    def read(self):
        time.sleep(1 / 30)
        self._remaining_frames -= 1
        return (
            (True, self._bgr) if self._remaining_frames >= 0 and self.plugged_in else (False, None)
        )

    def release(self):
        self._is_opened = False


if __name__ == "__main__":
    from wsau_app.cli import main

    cv2.VideoCapture = FakeCapture
    main()
