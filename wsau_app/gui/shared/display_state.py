"""The display state of a page: the displayed frame, the current face and the current AU."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isnan

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage

from wsau_app.analysis.main_face import find_main_face
from wsau_app.core.arrays import PixelArray
from wsau_app.learning.explanation import Heatmap, compute_contribution_map, compute_weight_map
from wsau_app.learning.model import TOP_AU_COUNT, Model
from wsau_app.media.frame import Frame
from wsau_app.recording.results import FaceResult, FrameResult
from wsau_app.vision.face import Face
from wsau_app.vision.features.compute import compute_features

_MAX_DISPLAY_SIDE = 1280
_RANK_HYSTERESIS = 0.025  # the strength margin by which a bar must exceed the one above to pass it


def convert_to_qimage(rgb: PixelArray) -> QImage:
    """Return a QImage that owns its pixels, in the format that Qt paints fastest."""
    height, width = rgb.shape[:2]
    view = QImage(rgb.data, width, height, rgb.strides[0], QImage.Format.Format_RGB888)
    return view.convertToFormat(QImage.Format.Format_RGB32)


@dataclass(frozen=True)
class DisplayedFrame:
    frame: Frame
    image: QImage
    result: FrameResult | None
    """None if the frame has not been analyzed yet."""
    model: Model
    faces: Mapping[int, Face]
    """The faces for which a contribution map can be computed, by face ID."""
    main_face_id: int | None

    @classmethod
    def from_frame(
        cls,
        frame: Frame,
        result: FrameResult | None,
        model: Model,
        faces: Mapping[int, Face],
        main_face_id: int | None,
    ) -> DisplayedFrame:
        """Call from a worker, because this converts the whole image."""
        image = convert_to_qimage(frame.image.to_rgb(_MAX_DISPLAY_SIDE))
        return cls(frame, image, result, model, faces, main_face_id)


class DisplayState(QObject):
    changed = Signal()
    focus_changed = Signal()
    """The user selected another face, AU or heatmap type."""

    def __init__(self) -> None:
        super().__init__()
        self.displayed_frame: DisplayedFrame | None = None
        self.face_id: int | None = None
        self.is_face_selected = False
        self.selected_au: int | None = None
        self.is_showing_contributions = False
        self.top_aus: list[int] = []

    def show_frame(self, displayed: DisplayedFrame | None, is_playing: bool = False) -> None:
        """If `is_playing` is true (during playback), small changes do not reorder `top_aus`."""
        self.displayed_frame = displayed
        result = displayed.result if displayed else None
        if displayed is None:
            self.face_id = None
            self.is_face_selected = False
        # A face that the user selected stays current while it is out of view.
        elif result and result.faces and not self.is_face_selected:
            face = result.get_face(displayed.main_face_id) or self.face
            self.face_id = face.face_id if face else find_main_face(result.recording)
        self._update_top_aus(use_hysteresis=is_playing)
        self.changed.emit()

    @property
    def face(self) -> FaceResult | None:
        """The current face, or None if the displayed frame has no result for it."""
        displayed = self.displayed_frame
        return displayed.result.get_face(self.face_id) if displayed and displayed.result else None

    @property
    def au(self) -> int | None:
        """The selected AU if the model has it, otherwise the top-ranked AU."""
        if self.displayed_frame and self.selected_au in self.displayed_frame.model.aus:
            return self.selected_au
        return self.top_aus[0] if self.top_aus else None

    @property
    def heatmap(self) -> Heatmap | None:
        displayed = self.displayed_frame
        au = self.au
        if displayed is None or au is None:
            return None
        if not self.is_showing_contributions:
            return compute_weight_map(displayed.model, au)
        face = self.face
        if face is None or face.face_id not in displayed.faces or isnan(face.strength(au)):
            return None
        features = compute_features(displayed.faces[face.face_id])
        return compute_contribution_map(displayed.model, au, features)

    def select_face(self, face_id: int) -> None:
        self.face_id = face_id
        self.is_face_selected = True
        self._apply_focus_change()

    def toggle_au_selection(self, au: int | None) -> None:
        """Select `au`, or clear the selection if it is already selected."""
        self.selected_au = None if au == self.selected_au else au
        self._apply_focus_change()

    def set_contributions_visible(self, is_visible: bool) -> None:
        self.is_showing_contributions = is_visible
        self._apply_focus_change()

    def _apply_focus_change(self) -> None:
        self._update_top_aus(use_hysteresis=False)
        self.focus_changed.emit()
        self.changed.emit()

    def _update_top_aus(self, use_hysteresis: bool) -> None:
        face = self.face
        if face is None or not use_hysteresis:
            self.top_aus = face.top5 if face else []
            return
        biases = {
            au: _RANK_HYSTERESIS * (TOP_AU_COUNT - rank) for rank, au in enumerate(self.top_aus)
        }
        strengths = dict(zip(face.aus, face.strengths.tolist(), strict=True))
        scored_aus = [au for au in face.aus if not isnan(strengths[au])]
        # Presence sorts first, so that no bias ranks an absent AU above a present one.
        scored_aus.sort(key=lambda au: (strengths[au] < 0.5, -strengths[au] - biases.get(au, 0)))
        self.top_aus = scored_aus[:TOP_AU_COUNT]
