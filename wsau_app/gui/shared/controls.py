"""Factory functions and helpers for the standard widgets and layouts."""

import html
from collections.abc import Callable, Iterable

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QColor, QFont, QKeySequence, QPainter
from PySide6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from wsau_app.gui.shared.icons import create_icon
from wsau_app.gui.shared.preferences import Preferences
from wsau_app.gui.shared.theme import theme

STRETCH = None
LayoutItem = QWidget | QLayout | tuple[QWidget | QLayout, int] | None
"""A widget or layout, optionally paired with a stretch factor, or STRETCH."""

ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
ALIGN_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
ALIGN_CENTER = Qt.AlignmentFlag.AlignCenter


def create_row(*items: LayoutItem, spacing: int = 8) -> QHBoxLayout:
    return _populate_layout(QHBoxLayout(), items, spacing)


def create_column(*items: LayoutItem, spacing: int = 8) -> QVBoxLayout:
    return _populate_layout(QVBoxLayout(), items, spacing)


def _populate_layout[Layout: QBoxLayout](
    layout: Layout, items: Iterable[LayoutItem], spacing: int
) -> Layout:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for item in items:
        child, stretch = item if isinstance(item, tuple) else (item, 0)
        if child is None:
            layout.addStretch(1)
        elif isinstance(child, QLayout):
            layout.addLayout(child, stretch)
        else:
            layout.addWidget(child, stretch)
    return layout


def create_panel(layout: QLayout, role: str = "card", margin: int = 14, width: int = 0) -> QFrame:
    frame = QFrame()
    frame.setProperty("role", role)
    layout.setContentsMargins(margin, margin, margin, margin)
    frame.setLayout(layout)
    if width:
        frame.setFixedWidth(width)
    return frame


def create_group(layout: QLayout) -> QFrame:
    """Wrap `layout` in an unstyled frame, so that its widgets can be shown and hidden together."""
    return create_panel(layout, role="", margin=0)


class _MinimumHeightWidget(QWidget):
    def heightForWidth(self, _: int) -> int:
        """A scroll area would otherwise enforce the preferred height of word-wrapped content."""
        return self.minimumSizeHint().height()


def create_scroll_area(layout: QLayout) -> QScrollArea:
    """Create an area that `layout` fills, and that scrolls only below the layout's minimum size."""
    content = _MinimumHeightWidget()
    content.setLayout(layout)
    scroll_area = QScrollArea(widgetResizable=True)
    scroll_area.setFrameShape(QScrollArea.Shape.NoFrame)
    scroll_area.setWidget(content)
    return scroll_area


def create_label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    """Create a label that never parses rich text, because `text` may contain user input."""
    label = QLabel(text, wordWrap=wrap, textFormat=Qt.TextFormat.PlainText)
    label.setProperty("role", role)
    return label


def create_form_row(name: str, control: QWidget) -> QHBoxLayout:
    label = create_label(name, "muted")
    label.setFixedWidth(88)
    control.setAccessibleName(name)
    return create_row(label, (control, 1))


def create_legend_key(text: str, colour: str) -> QLabel:
    label = create_label(text)
    label.setStyleSheet(f"color: {colour}; font-size: 12px; font-weight: 600")
    return label


def make_shrinkable(label: QLabel) -> QLabel:
    """Make `label` clip its text instead of widening the window."""
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return label


def format_tooltip(text: str) -> str:
    """Escape `text` and mark it as rich text, because Qt otherwise guesses a tooltip's format."""
    return "<qt>" + html.escape(text).replace("\n", "<br>") + "</qt>" if text else ""


def escape_mnemonics(text: str) -> str:
    """Escape each "&", which buttons and menus would interpret as a mnemonic prefix."""
    return text.replace("&", "&&")


def _disable_click_focus(control: QWidget) -> None:
    """Accept focus by Tab only, so that a click leaves it with the label grid or the player."""
    control.setFocusPolicy(Qt.FocusPolicy.TabFocus)


def create_button(
    text: str, on_click: Callable[[], object] | None, role: str = "", tooltip: str = ""
) -> QPushButton:
    button = QPushButton(escape_mnemonics(text))
    _disable_click_focus(button)
    button.setToolTip(format_tooltip(tooltip))
    button.setProperty("role", role)
    if on_click:
        button.clicked.connect(lambda: on_click())
    return button


def add_action(
    menu: QMenu,
    text: str,
    on_trigger: Callable[[], object],
    shortcut: QKeySequence.StandardKey | str = "",
) -> QAction:
    action = menu.addAction(text)
    action.setShortcut(QKeySequence(shortcut))
    action.triggered.connect(lambda: on_trigger())
    return action


def populate_on_show(menu: QMenu, populate: Callable[[QMenu], None]) -> QMenu:
    def rebuild_menu() -> None:
        menu.clear()
        populate(menu)

    menu.aboutToShow.connect(rebuild_menu)
    return menu


def create_menu_button(
    text: str, populate: Callable[[QMenu], None], tooltip: str = ""
) -> QPushButton:
    button = create_button(f"{text} ▾", None, tooltip=tooltip)
    button.setMenu(populate_on_show(QMenu(button), populate))
    return button


class IconButton(QPushButton):
    def __init__(
        self, icon_name: str, tooltip: str, on_click: Callable[[], object], role: str = ""
    ) -> None:
        super().__init__()
        _disable_click_focus(self)
        self.setProperty("role", role)
        self.setFixedWidth(36)
        self.clicked.connect(lambda: on_click())
        self._icon_name = ""
        self.set_icon_and_tooltip(icon_name, tooltip)
        theme.changed.connect(self._update_icon)

    def set_icon_and_tooltip(self, icon_name: str, tooltip: str) -> None:
        if icon_name != self._icon_name:
            self._icon_name = icon_name
            self.setToolTip(tooltip)
            self.setAccessibleName(tooltip)
            self._update_icon()

    def _update_icon(self) -> None:
        self.setIcon(create_icon(self._icon_name))


def create_persistent_checkbox(
    text: str,
    preferences: Preferences,
    key: str,
    on_toggle: Callable[[bool], object] | None = None,
    default: bool = False,
) -> QCheckBox:
    """Create a checkbox whose state is saved in `preferences` under `key`."""
    checkbox = QCheckBox(text)
    _disable_click_focus(checkbox)
    if on_toggle:
        checkbox.toggled.connect(on_toggle)
    checkbox.setChecked(preferences.get(key, default))
    checkbox.toggled.connect(lambda is_checked: preferences.set(key, is_checked))
    return checkbox


class ValueComboBox(QComboBox):
    """Calls `on_select` with the value that the user selects, never for a programmatic change."""

    def __init__(self, on_select: Callable[[str], object] | None = None, width: int = 0) -> None:
        super().__init__()
        _disable_click_focus(self)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumWidth(width)
        self._options: dict[str, str] = {}
        if on_select:
            self.activated.connect(lambda _: on_select(self.value))

    @property
    def value(self) -> str:
        return str(self.currentData() or "")

    def set_options(self, options: dict[str, str], value: str | None = None) -> None:
        """`options` maps values to captions. If `value` is None, keep the selection if possible."""
        if value is None:
            value = self.value
        if options != self._options:
            self._options = options
            self.clear()
            for option, caption in options.items():
                self.addItem(caption, option)
        self.setCurrentIndex(max(0, self.findData(value)))


def set_role(widget: QWidget, value: str, property_name: str = "role") -> None:
    """Set a property that the style sheet selects on, and restyle `widget` if it changed."""
    if widget.property(property_name) != value:
        widget.setProperty(property_name, value)
        widget.style().polish(widget)


def set_text_style(painter: QPainter, colour: str, pixel_size: int, bold: bool = False) -> None:
    font = painter.font()
    font.setPixelSize(pixel_size)
    font.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    painter.setFont(font)
    painter.setPen(QColor(colour))


def format_duration(duration_s: float, decimals: int = 0) -> str:
    """Format `duration_s` as m:ss, or as h:mm:ss from one hour."""
    total_minutes, seconds = divmod(round(duration_s, decimals), 60)
    hours, minutes = divmod(int(total_minutes), 60)
    prefix = f"{hours}:{minutes:02d}" if hours else str(minutes)
    seconds_width = 3 + decimals if decimals else 2
    return f"{prefix}:{seconds:0{seconds_width}.{decimals}f}"
