"""Lists, identifies and reads cameras."""

import os
import sys
import time
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

import cv2
from cv2_enumerate_cameras import enumerate_cameras

from wsau_app.core.errors import WsauError
from wsau_app.media.frame import Frame, PlanarImage

READ_TIMEOUT_S = 2.0

# Listing and opening must use the same backend, because each has its own device indices.
_BACKENDS = {"linux": cv2.CAP_V4L2, "darwin": cv2.CAP_AVFOUNDATION, "win32": cv2.CAP_DSHOW}
_BACKEND = _BACKENDS.get(sys.platform, cv2.CAP_ANY)
_PERMISSION_TIMEOUT_S = 25.0  # the timeout for an answer to macOS's permission prompt
_PRIVACY_ADVICE = "allow camera access in the system's privacy settings"


class Camera(NamedTuple):
    device_index: int
    name: str
    path: str | None
    usb_ids: tuple[int | None, int | None] = None, None
    """The vendor ID and the product ID."""

    @property
    def identity(self) -> str:
        """Unlike `device_index`, it stays the same when another camera is added or removed."""
        return str((self.name, self.path, self.usb_ids))


class CameraError(WsauError):
    def __init__(self, device_index: int | None, state: str, advice: str) -> None:
        name = "camera" if device_index is None else f"camera:{device_index}"
        super().__init__(f"{name}: {state.lower()}; {advice}")
        self.state = state
        self.advice = advice


def list_cameras() -> list[Camera]:
    return sorted(
        Camera(device.index, device.name, device.path, (device.vid, device.pid))
        for device in enumerate_cameras(_BACKEND)
    )


class CameraDevice:
    """A `CaptureDevice` bound to one physical camera, even if its device index changes.

    An integer `camera` binds to the first camera that is found at that index.
    """

    def __init__(self, camera: Camera | int) -> None:
        self._camera = camera
        self._other_identities: set[str] | None = None

    def __call__(self) -> Generator[Frame]:
        device_index = self._find_device_index()
        with closing(read_camera_frames(device_index)) as frames:
            first_frame = next(frames)
            if self._find_device_index() != device_index:  # the indices changed while it opened
                raise CameraError(device_index, "Camera unplugged", "plug it in")
            yield first_frame
            yield from frames

    def _find_device_index(self) -> int:
        cameras = list_cameras()
        if isinstance(self._camera, int):
            listed = _find_camera(cameras, self._camera)
            if listed is None:
                return self._camera
            self._camera = listed
        target = self._camera
        if self._other_identities is None:
            self._other_identities = {camera.identity for camera in cameras} - {target.identity}
        matches = [camera for camera in cameras if camera.identity == target.identity]
        if not matches:
            # In another port its path differs. Exclude same-model cameras that were there before.
            matches = [
                camera
                for camera in cameras
                if (camera.name, camera.usb_ids) == (target.name, target.usb_ids)
                and camera.identity not in self._other_identities
            ]
        if len(matches) != 1:
            raise CameraError(target.device_index, "Camera unplugged", f"plug in “{target.name}”")
        return matches[0].device_index


def read_camera_frames(device_index: int) -> Generator[Frame]:
    # OpenCV would log each failure in addition to the `CameraError`.
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    capture = cv2.VideoCapture(device_index, _BACKEND)
    deadline = time.monotonic() + _PERMISSION_TIMEOUT_S
    try:
        # On macOS, opening fails for as long as the permission prompt is shown.
        while sys.platform == "darwin" and not capture.isOpened() and time.monotonic() < deadline:
            if _find_camera(list_cameras(), device_index) is None:
                break
            time.sleep(0.5)
            capture = cv2.VideoCapture(device_index, _BACKEND)
        if not capture.isOpened():
            raise _diagnose_failure(device_index)
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, 1280)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, 720)
        # USB 2 carries uncompressed 720p at only 10 frames/s.
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        has_read_frame = False
        last_success_s = time.monotonic()
        # Retry until the timeout, because cameras fail a few reads at startup.
        while time.monotonic() - last_success_s < READ_TIMEOUT_S:
            succeeded, bgr = capture.read()
            if succeeded:
                yield Frame(PlanarImage.from_rgb(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)))
                has_read_frame = True
                last_success_s = time.monotonic()
            else:
                time.sleep(0.05)
        if has_read_frame:
            raise CameraError(device_index, "Camera unplugged", "plug it in")
        raise _diagnose_failure(device_index)
    finally:
        capture.release()


def _find_camera(cameras: list[Camera], device_index: int) -> Camera | None:
    return next((camera for camera in cameras if camera.device_index == device_index), None)


def _diagnose_failure(device_index: int) -> CameraError:
    """OpenCV reports no cause for a failure, so infer it from the operating system."""
    camera = _find_camera(list_cameras(), device_index)
    if camera is None:
        return CameraError(device_index, "No such camera", "connect one, or open a file")
    if sys.platform == "linux" and not os.access(camera.path or "", os.R_OK | os.W_OK):
        advice = "add your account to the 'video' group"
        return CameraError(device_index, "Permission denied", advice)
    if sys.platform == "darwin":  # macOS shares cameras between programs, so none is ever busy
        program = "wsau" if getattr(sys, "frozen", False) else "the terminal that started wsau"
        return CameraError(device_index, "Permission denied", f"{_PRIVACY_ADVICE}, for {program}")
    advice = "close the program that is using it"
    if os.name == "nt":
        advice += f", or {_PRIVACY_ADVICE}"
    return CameraError(device_index, "Camera busy", advice)
