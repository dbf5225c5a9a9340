"""Guided capture: prompts for each expression in turn and saves camera frames as samples."""

from datetime import datetime
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from wsau_app.datasets.sample import Sample, create_votes
from wsau_app.gui.label.state import LabelState
from wsau_app.gui.live.state import LiveState
from wsau_app.learning.knowledge import NEUTRAL

COUNTDOWN_S = 3.0
IMAGES_PER_EXPRESSION = 10
CAPTURE_INTERVAL_S = 0.3
_MAX_TIME_STEP_S = 0.2

_INSTRUCTIONS = {
    NEUTRAL: "Relax your face and close your lips.",
    "anger": "Pull your brows down, glare, and press your lips.",
    "disgust": "Wrinkle your nose, as at a bad smell.",
    "fear": "Raise your brows, widen your eyes and stretch your mouth.",
    "happiness": "Smile broadly.",
    "sadness": "Raise the inner ends of your brows and turn your mouth down.",
    "surprise": "Raise your brows and let your jaw drop.",
    "pain": "Wince.",
}


class GuidedCapture(QObject):
    """The timer advances only while a face is visible, so that no expression is missed."""

    changed = Signal()
    finished = Signal()

    def __init__(self, live: LiveState, label_state: LabelState) -> None:
        super().__init__()
        self._live = live
        self._label_state = label_state
        self._pending_expressions: list[str] = []
        self._subject = ""
        self._clip_name = ""
        self._elapsed_s = 0.0
        self._last_frame_s = 0.0
        self._image_count = 0
        live.display_state.changed.connect(self._handle_frame)

    @property
    def is_running(self) -> bool:
        return bool(self._pending_expressions)

    @property
    def prompt(self) -> tuple[str, str]:
        """A heading and an instruction for the current expression."""
        expression = self._pending_expressions[0]
        remaining_s = COUNTDOWN_S - self._elapsed_s
        if remaining_s > 0:
            heading = f"{expression.capitalize()} in {int(remaining_s) + 1}"
            return heading, _INSTRUCTIONS.get(expression, "")
        heading = f"Hold it: {self._image_count} of {IMAGES_PER_EXPRESSION}"
        return heading, "Move your head a little."

    def start(self, subject: str) -> None:
        self._subject = subject.strip()
        self._clip_name = f"capture {datetime.now():%Y-%m-%d %H.%M.%S}"
        self._set_pending_expressions([NEUTRAL, *self._label_state.knowledge.expressions])
        self._live.set_paused(False)
        self.changed.emit()

    def skip_expression(self) -> None:
        self._set_pending_expressions(self._pending_expressions[1:])
        self.changed.emit()
        if not self.is_running:
            self.finished.emit()

    def stop(self) -> None:
        self._pending_expressions = []
        self.changed.emit()

    def _set_pending_expressions(self, expressions: list[str]) -> None:
        self._pending_expressions = expressions
        self._elapsed_s = 0.0
        self._image_count = 0

    def _handle_frame(self) -> None:
        displayed = self._live.display_state.displayed_frame
        face = self._live.display_state.face
        if displayed is None:
            # The camera has stopped. When it restarts, it may show a different person.
            if self._last_frame_s and self.is_running:
                self.stop()
            self._last_frame_s = 0.0
            return
        frame_s = displayed.frame.time_s or 0
        time_step_s = min(max(frame_s - self._last_frame_s, 0), _MAX_TIME_STEP_S)
        self._last_frame_s = frame_s
        if not self.is_running or face is None:
            return
        self._elapsed_s += time_step_s
        if self._elapsed_s >= COUNTDOWN_S + self._image_count * CAPTURE_INTERVAL_S:
            self._image_count += 1
            expression = self._pending_expressions[0]
            name = f"{self._clip_name} {expression.replace('/', ' ')} {self._image_count}"
            sample = Sample(Path(name), create_votes(expression), self._subject, self._clip_name)
            self._label_state.add_face_sample(displayed.frame.image, face, sample)
        if self._image_count >= IMAGES_PER_EXPRESSION:
            self.skip_expression()
        else:
            self.changed.emit()
