"""The navigation rail: a column of buttons that switches between pages."""

from collections.abc import Iterable

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QFrame, QToolButton

from wsau_app.gui.shared.controls import STRETCH, create_column
from wsau_app.gui.shared.icons import create_icon
from wsau_app.gui.shared.theme import theme


class NavigationRail(QFrame):
    page_selected = Signal(str)

    def __init__(self, page_names: Iterable[str]) -> None:
        super().__init__()
        self.setProperty("role", "rail")
        self.buttons = {name: self._create_page_button(name) for name in page_names}
        layout = create_column(*self.buttons.values(), STRETCH, spacing=4)
        layout.setContentsMargins(8, 10, 8, 10)
        self.setLayout(layout)
        self._apply_theme()
        theme.changed.connect(self._apply_theme)

    def _create_page_button(self, name: str) -> QToolButton:
        button = QToolButton()
        button.setText(name.capitalize())
        button.setCheckable(True)
        button.setAutoExclusive(True)
        button.setProperty("role", "page")
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        button.setIconSize(QSize(24, 24))
        button.setFixedWidth(62)
        button.clicked.connect(lambda: self.page_selected.emit(name))
        return button

    def _apply_theme(self) -> None:
        for name, button in self.buttons.items():
            icon = create_icon(name, theme.colours.muted)
            checked_pixmap = create_icon(name, theme.colours.accent).pixmap(144)
            icon.addPixmap(checked_pixmap, QIcon.Mode.Normal, QIcon.State.On)
            button.setIcon(icon)
