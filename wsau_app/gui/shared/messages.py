"""Empty-state placeholders, the notification banner, and confirmation and input dialogs."""

from collections.abc import Callable

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame, QInputDialog, QLabel, QMessageBox, QWidget

from wsau_app.gui.shared.controls import (
    ALIGN_CENTER,
    STRETCH,
    IconButton,
    LayoutItem,
    create_column,
    create_label,
    create_row,
    set_role,
)
from wsau_app.gui.shared.icons import create_icon
from wsau_app.gui.shared.theme import theme

_NOTICE_DURATION_MS = 6000
_MAX_MESSAGE_LINES = 8
_MAX_PROBLEMS_PER_PAGE = 5


class EmptyState(QFrame):
    """The placeholder of a page without content: its purpose, and the actions to start with."""

    def __init__(self, icon_name: str, title: str, text: str, *actions: LayoutItem) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self._icon_name = icon_name
        self._icon_label = QLabel()
        self.title_label = create_label(title, "title")
        self.text_label = create_label(text, "muted", wrap=True)
        self.text_label.setFixedWidth(400)
        for label in (self._icon_label, self.title_label, self.text_label):
            label.setAlignment(ALIGN_CENTER)
        text_row = create_row(STRETCH, self.text_label, STRETCH)
        action_row = create_row(STRETCH, *actions, STRETCH)
        layout = create_column(
            STRETCH, self._icon_label, self.title_label, text_row, action_row, STRETCH, spacing=14
        )
        self.setLayout(layout)
        self._apply_theme()
        theme.changed.connect(self._apply_theme)

    def _apply_theme(self) -> None:
        self._icon_label.setPixmap(create_icon(self._icon_name, theme.colours.accent).pixmap(56))


class NotificationBanner(QFrame):
    """Shows one message at a time. A notice expires; a problem stays on its page till dismissed."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.text_label = create_label(wrap=True)
        self.text_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._pending_label = create_label(role="muted")
        self.dismiss_button = IconButton("close", "Dismiss", self._dismiss_message, "flat")
        layout = create_row((self.text_label, 1), self._pending_label, self.dismiss_button)
        layout.setContentsMargins(14, 8, 6, 8)
        self.setLayout(layout)
        self._notice_timer = QTimer(self, interval=_NOTICE_DURATION_MS, singleShot=True)
        self._notice_timer.timeout.connect(self._show_latest_problem)
        self._problems_by_page: dict[str, list[str]] = {}
        self.set_page("")

    def set_page(self, page: str) -> None:
        self._problems = self._problems_by_page.setdefault(page, [])
        self._show_latest_problem()

    def show_notice(self, text: str) -> None:
        self._show_message(text, "notice", len(self._problems))
        self._notice_timer.start()

    def show_problem(self, text: str) -> None:
        if text in self._problems:
            self._problems.remove(text)
        self._problems.append(text)
        del self._problems[:-_MAX_PROBLEMS_PER_PAGE]
        self._show_latest_problem()

    def update_position(self) -> None:
        parent = self.parentWidget()
        assert parent
        width = min(640, parent.width() - 40)
        self.setGeometry((parent.width() - width) // 2, 8, width, self.heightForWidth(width))

    def _dismiss_message(self) -> None:
        if self._problems and not self._notice_timer.isActive():
            self._problems.pop()
        self._show_latest_problem()

    def _show_latest_problem(self) -> None:
        self._notice_timer.stop()
        if self._problems:
            self._show_message(self._problems[-1], "problem", len(self._problems) - 1)
        else:
            self.hide()

    def _show_message(self, text: str, role: str, pending_count: int) -> None:
        self._pending_label.setText(f"{pending_count} more" if pending_count else "")
        lines = text.splitlines()
        if len(lines) > _MAX_MESSAGE_LINES:
            lines = [*lines[:_MAX_MESSAGE_LINES], "…"]
        self.text_label.setText("\n".join(lines))
        set_role(self, role)
        self.show()
        self.update_position()
        self.raise_()


def request_confirmation(
    parent: QWidget, question: str, confirm_text: str, on_confirm: Callable[[], object]
) -> None:
    """Open a confirmation dialog without blocking. Cancel is the default button."""
    dialog = QMessageBox(QMessageBox.Icon.Question, "wsau", question, parent=parent)
    dialog.setTextFormat(Qt.TextFormat.PlainText)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setDefaultButton(dialog.addButton(QMessageBox.StandardButton.Cancel))
    confirm_button = dialog.addButton(confirm_text, QMessageBox.ButtonRole.DestructiveRole)
    confirm_button.clicked.connect(lambda: on_confirm())
    dialog.open()


def prompt_for_text(
    parent: QWidget, label_text: str, initial_text: str, on_accept: Callable[[str], object]
) -> None:
    dialog = QInputDialog(parent)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setWindowTitle("wsau")
    dialog.setLabelText(label_text)
    dialog.setTextValue(initial_text)
    dialog.textValueSelected.connect(lambda text: on_accept(text.strip()))
    dialog.open()
