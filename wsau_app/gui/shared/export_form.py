"""The form and the dialog that edit `ExportOptions`."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QSpinBox, QWidget

from wsau_app.core.options import FORMATS, ExportOptions, get_export_flags
from wsau_app.gui.shared.controls import (
    STRETCH,
    ValueComboBox,
    create_button,
    create_column,
    create_form_row,
    create_label,
    create_persistent_checkbox,
    create_row,
)
from wsau_app.gui.shared.preferences import Preferences


class ExportForm(QWidget):
    def __init__(self, preferences: Preferences, purpose: str = "export") -> None:
        super().__init__()
        format_key = f"{purpose}/format"
        self.format_combo_box = ValueComboBox(lambda value: preferences.set(format_key, value))
        self.format_combo_box.set_options(FORMATS, preferences.get(format_key, "wsau"))
        self.top_k_spin_box = QSpinBox(prefix="The highest ", maximum=20)
        self.top_k_spin_box.setSpecialValueText("Above the threshold")
        self.flag_checkboxes = {
            name: create_persistent_checkbox(caption, preferences, f"{purpose}/{name}")
            for name, caption in get_export_flags().items()
        }
        layout = create_column(
            create_form_row("Table", self.format_combo_box),
            create_form_row("Present AUs", self.top_k_spin_box),
            create_label("Also write", "muted"),
            *self.flag_checkboxes.values(),
        )
        self.setLayout(layout)

    @property
    def options(self) -> ExportOptions:
        flags = {name: checkbox.isChecked() for name, checkbox in self.flag_checkboxes.items()}
        top_k = self.top_k_spin_box.value() or None
        return ExportOptions(self.format_combo_box.value, top_k, **flags)


def prompt_for_export_options(
    parent: QWidget,
    preferences: Preferences,
    purpose: str,
    on_accept: Callable[[ExportOptions], None],
    *header_widgets: QWidget,
) -> None:
    """Open the dialog without blocking. Options are saved separately for each `purpose`."""
    dialog = QDialog(parent)
    dialog.setWindowTitle(purpose.capitalize())
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    form = ExportForm(preferences, purpose)

    def submit_form() -> None:
        options = form.options
        dialog.accept()
        on_accept(options)

    cancel_button = create_button("Cancel", dialog.reject)
    save_button = create_button("Save as…", submit_form, "primary")
    button_row = create_row(STRETCH, cancel_button, save_button)
    layout = create_column(*header_widgets, form, button_row, spacing=18)
    layout.setContentsMargins(18, 18, 18, 18)
    dialog.setLayout(layout)
    dialog.open()
