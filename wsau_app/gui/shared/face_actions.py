"""Controls that select a baseline for the current face or add it as a training sample."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMenu, QPushButton

from wsau_app.datasets.sample import Sample, create_votes
from wsau_app.gui.label.state import LabelState
from wsau_app.gui.shared.controls import ValueComboBox, escape_mnemonics
from wsau_app.gui.shared.dialogs import FileDialogs
from wsau_app.gui.shared.display_state import DisplayState
from wsau_app.gui.shared.library import Library


class BaselineComboBox(ValueComboBox):
    def __init__(self, library: Library, on_select: Callable[[str], object] | None = None) -> None:
        super().__init__(on_select, width=150)
        self.setToolTip("Measure from a person's own resting face, saved on the Live page")
        self._library = library
        library.contents_changed.connect(self.show_baseline)
        self.show_baseline()

    def show_baseline(self, name: str | None = None, empty_caption: str = "") -> None:
        """Reload the options and select `name`. `empty_caption` replaces "No resting face"."""
        if self.view().isVisible():  # Do not change the options while the popup is open.
            return
        options = {"": empty_caption or "No resting face"}
        options |= {baseline_name: baseline_name for baseline_name in self._library.baseline_names}
        self.set_options(options, name)


class AddExampleButton(QPushButton):
    """Adds the current face to the labelled directory, with an expression selected from a menu."""

    def __init__(
        self,
        display_state: DisplayState,
        label_state: LabelState,
        dialogs: FileDialogs,
        get_clip_name: Callable[[], str],
    ) -> None:
        super().__init__("Add example")
        self.setToolTip("Keep this frame's face as a labelled picture")
        self._display_state = display_state
        self._label_state = label_state
        self._dialogs = dialogs
        self._get_clip_name = get_clip_name
        self._menu = QMenu(self)
        self._menu.aboutToShow.connect(self._populate_menu)
        self.setMenu(self._menu)
        display_state.changed.connect(self._update_enabled)
        self._update_enabled()

    def _update_enabled(self) -> None:
        self.setEnabled(self._display_state.face is not None)

    def _populate_menu(self) -> None:
        self._menu.clear()
        displayed = self._display_state.displayed_frame
        face = self._display_state.face
        if not self._label_state.can_edit:
            caption = "First choose a folder for your pictures…"
            self._menu.addAction(caption, self._prompt_for_directory)
        elif displayed and face:
            # The actions capture the frame that is displayed when the menu opens.
            frame = displayed.frame
            clip_name = self._get_clip_name()
            path = Path(f"{clip_name} frame{frame.index:06d}")
            for expression in self._label_state.knowledge.labels:
                sample = Sample(path, create_votes(expression), clip=clip_name)
                add_sample = partial(self._label_state.add_face_sample, frame.image, face, sample)
                self._menu.addAction(escape_mnemonics(expression.capitalize()), add_sample)

    def _prompt_for_directory(self) -> None:
        title = "Choose a folder for your labelled pictures"
        if directory := self._dialogs.select_directory(title):
            self._label_state.open(directory)
