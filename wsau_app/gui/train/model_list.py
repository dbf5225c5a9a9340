"""The list of pretrained and user-trained models."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from wsau_app.gui.shared.controls import (
    create_button,
    create_column,
    create_label,
    create_row,
    format_tooltip,
)
from wsau_app.gui.shared.dialogs import MODEL_FILTER, FileDialogs
from wsau_app.gui.shared.library import Library, get_model_title
from wsau_app.gui.shared.messages import request_confirmation
from wsau_app.learning.model import MODEL_SUFFIX


class ModelList(QWidget):
    def __init__(self, library: Library, dialogs: FileDialogs) -> None:
        super().__init__()
        self._library = library
        self._dialogs = dialogs
        self.list_widget = QListWidget()
        self.list_widget.setProperty("role", "plain")
        self.list_widget.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list_widget.currentRowChanged.connect(self._update_buttons)
        self.list_widget.itemDoubleClicked.connect(lambda _: self._use_selected_model())
        self._use_button = create_button("Use", self._use_selected_model)
        self._delete_button = create_button("Delete…", self._prompt_to_delete)
        open_button = create_button("Open…", self.open_model)
        copy_button = create_button("Save a copy…", self._prompt_to_copy)
        self.setLayout(
            create_column(
                create_label("Models", "heading"),
                (self.list_widget, 1),
                create_row(self._use_button, self._delete_button),
                create_row(open_button, copy_button),
            )
        )
        library.contents_changed.connect(self._populate_list)
        self._populate_list()

    def open_model(self) -> None:
        if path := self._dialogs.select_file("Open a model", MODEL_FILTER):
            self._library.select_model(str(path))

    @property
    def _selected_key(self) -> str:
        item = self.list_widget.currentItem()
        return str(item.data(Qt.ItemDataRole.UserRole)) if item else self._library.model_key

    def _use_selected_model(self) -> None:
        self._library.select_model(self._selected_key)

    def _populate_list(self) -> None:
        self.list_widget.clear()
        for key in self._library.model_keys:
            is_active = key == self._library.model_key
            prefix = "✓ " if is_active else ""
            item = QListWidgetItem(prefix + get_model_title(key), self.list_widget)
            item.setData(Qt.ItemDataRole.UserRole, key)
            item.setToolTip(format_tooltip(key))
            if is_active:
                self.list_widget.setCurrentItem(item)

    def _update_buttons(self) -> None:
        self._use_button.setEnabled(self._selected_key != self._library.model_key)
        self._delete_button.setEnabled(self._library.is_user_model(self._selected_key))

    def _prompt_to_copy(self) -> None:
        key = self._selected_key
        file_name = get_model_title(key) + MODEL_SUFFIX
        if path := self._dialogs.select_save_path("Save a copy", file_name, MODEL_FILTER):
            self._library.copy_model(key, path)

    def _prompt_to_delete(self) -> None:
        key = self._selected_key
        request_confirmation(
            self,
            f"Delete the model “{get_model_title(key)}” for good?",
            "Delete",
            lambda: self._library.delete_model(key),
        )
