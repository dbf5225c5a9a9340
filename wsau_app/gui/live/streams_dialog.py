"""The dialog that assigns marker names to keys and enables the LSL and OSC streams."""

import string

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QGridLayout, QLineEdit, QWidget

from wsau_app.core.options import LiveOptions
from wsau_app.gui.live.streams import StreamManager
from wsau_app.gui.shared.controls import (
    STRETCH,
    ValueComboBox,
    create_button,
    create_column,
    create_label,
    create_row,
)
from wsau_app.gui.shared.preferences import Preferences

_ASSIGNABLE_KEYS = "123456789" + string.ascii_uppercase
_KEY_EDITOR_COUNT = 8


def get_marker_keys(preferences: Preferences) -> dict[str, str]:
    """Return the marker names by key. Each is saved as "K=name", where K is one character."""
    return {entry[0]: entry[2:] for entry in preferences.get("live/keys", list[str]())}


class StreamsDialog(QDialog):
    def __init__(self, parent: QWidget, streams: StreamManager, preferences: Preferences) -> None:
        super().__init__(parent)
        self.setWindowTitle("Markers and streams")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._streams = streams
        self._preferences = preferences

        marker_names = get_marker_keys(preferences)
        unassigned_keys = [key for key in _ASSIGNABLE_KEYS if key not in marker_names]
        key_grid = QGridLayout()
        self.key_editors: list[tuple[ValueComboBox, QLineEdit]] = []
        for index, key in enumerate([*marker_names, *unassigned_keys][:_KEY_EDITOR_COUNT]):
            key_combo_box = ValueComboBox(width=60)
            key_combo_box.set_options({option: option for option in _ASSIGNABLE_KEYS}, key)
            name_edit = QLineEdit(marker_names.get(key, ""), placeholderText="Name")
            self.key_editors.append((key_combo_box, name_edit))
            key_grid.addLayout(create_row(key_combo_box, (name_edit, 1)), index // 2, index % 2)

        self.marker_stream_checkbox = QCheckBox("Record the LSL marker stream named")
        self.marker_stream_checkbox.setChecked(bool(streams.options.markers))
        self.marker_stream_edit = QLineEdit(preferences.get("live/markers", "Markers"))
        self.lsl_checkbox = QCheckBox(
            "Send the followed face's values on Lab Streaming Layer, as “wsau”"
        )
        self.lsl_checkbox.setChecked(streams.options.lsl)
        self.osc_checkbox = QCheckBox("Send every face's values as OSC to")
        self.osc_checkbox.setChecked(bool(streams.options.osc))
        self.address_edit = QLineEdit(preferences.get("live/osc", "127.0.0.1:9000"))
        self.network_checkbox = QCheckBox(
            "Open LSL to my network: anyone on it can then read the values"
        )
        self.network_checkbox.setChecked(streams.options.lsl_network)
        self.problem_label = create_label(role="warning")
        done_button = create_button("Done", self._submit_form, "primary")
        done_button.setDefault(True)
        cancel_button = create_button("Cancel", self.reject)
        layout = create_column(
            create_label("Markers", "heading"),
            create_label("Name a key, and press it while recording to mark that moment.", "muted"),
            key_grid,
            create_row(self.marker_stream_checkbox, self.marker_stream_edit),
            create_label("Streams", "heading"),
            create_label(
                "They carry numbers, never the picture, and are off whenever wsau starts.", "muted"
            ),
            self.lsl_checkbox,
            create_row(self.osc_checkbox, self.address_edit),
            self.network_checkbox,
            create_row(self.problem_label, STRETCH, cancel_button, done_button),
            spacing=10,
        )
        layout.setContentsMargins(18, 18, 18, 18)
        self.setLayout(layout)

    def _submit_form(self) -> None:
        marker_names: dict[str, str] = {}
        for key_combo_box, name_edit in self.key_editors:
            key = key_combo_box.value
            if name := name_edit.text().strip():
                if key in marker_names:
                    self.problem_label.setText(f"Key {key} has more than one name.")
                    return
                marker_names[key] = name
        marker_stream = self.marker_stream_edit.text().strip()
        osc_address = self.address_edit.text().strip()
        self._preferences.set("live/keys", [f"{key}={name}" for key, name in marker_names.items()])
        self._preferences.set("live/markers", marker_stream)
        self._preferences.set("live/osc", osc_address)
        options = LiveOptions(
            lsl=self.lsl_checkbox.isChecked(),
            markers=marker_stream if self.marker_stream_checkbox.isChecked() else None,
            lsl_network=self.network_checkbox.isChecked(),
            osc=osc_address if self.osc_checkbox.isChecked() else None,
        )
        self._streams.apply_options(options)
        self.accept()
