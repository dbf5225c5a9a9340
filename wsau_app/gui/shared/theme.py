"""The light and dark themes, and colour maps that are safe for colour blindness."""

from dataclasses import asdict, dataclass
from functools import cache
from string import Template

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QPalette
from PySide6.QtWidgets import QApplication

from wsau_app.core.arrays import FloatArray, PixelArray
from wsau_app.core.paths import RESOURCE_DIRECTORY

THEME_NAMES = ("system", "light", "dark")
# Based on the Okabe-Ito palette, which stays distinct under every common colour deficiency.
SERIES_COLOURS = ("#3a9fdd", "#dd9500", "#009e73", "#cc79a7", "#d55e00", "#0072b2", "#b8a800")
VIEW_BACKGROUND = "#0d0f13"  # behind the image, in both themes


@dataclass(frozen=True)
class ThemeColours:
    """The field names are the placeholders in resources/gui/style.qss."""

    window: str
    card: str
    raised: str
    line: str
    text: str
    muted: str
    accent: str
    on_accent: str
    tint: str
    warning: str
    danger: str


LIGHT_COLOURS = ThemeColours(
    window="#f3f4f7",
    card="#ffffff",
    raised="#eceef2",
    line="#d9dde4",
    text="#1a1e26",
    muted="#616a7a",
    accent="#1668c7",
    on_accent="#ffffff",
    tint="#e1edfb",
    warning="#9a5b00",
    danger="#bf3325",
)
_DARK_COLOURS = ThemeColours(
    window="#14171c",
    card="#1d2128",
    raised="#2a2f39",
    line="#343a46",
    text="#e8ebf0",
    muted="#98a1b1",
    accent="#5aaef7",
    on_accent="#0b1520",
    tint="#1f3349",
    warning="#f0b24b",
    danger="#ff8272",
)


class Theme(QObject):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.name = "system"
        self.colours = LIGHT_COLOURS

    def apply(self, name: str) -> None:
        app = QApplication.instance()
        assert isinstance(app, QApplication)
        is_system_dark = app.styleHints().colorScheme() == Qt.ColorScheme.Dark
        is_dark = name == "dark" or (name != "light" and is_system_dark)
        self.name = name
        self.colours = _DARK_COLOURS if is_dark else LIGHT_COLOURS
        app.setPalette(_create_palette(self.colours))
        directory = RESOURCE_DIRECTORY / "gui"
        template = Template((directory / "style.qss").read_text(encoding="utf-8"))
        app.setStyleSheet(template.substitute(asdict(self.colours), icons=directory.as_posix()))
        self.changed.emit()


theme = Theme()


def _create_palette(colours: ThemeColours) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(colours.raised), QColor(colours.window))
    for colour_roles, colour in (
        ((role.WindowText, role.Text, role.ButtonText, role.ToolTipText), colours.text),
        ((role.Base, role.ToolTipBase), colours.card),
        ((role.Highlight, role.Accent, role.Link), colours.accent),
        ((role.HighlightedText,), colours.on_accent),
        ((role.PlaceholderText,), colours.muted),
    ):
        for colour_role in colour_roles:
            palette.setColor(colour_role, QColor(colour))
    return palette


def create_withheld_brush() -> QBrush:
    """Create the hatched brush that marks withheld values."""
    return QBrush(QColor(theme.colours.warning), Qt.BrushStyle.BDiagPattern)


def compute_heatmap_colours(values: FloatArray, is_signed: bool) -> PixelArray:
    """Map `values` in [0, 1], or in [-1, 1] if `is_signed`, to RGB."""
    # The square root separates the many small values.
    scaled = np.sign(values) * np.sqrt(np.abs(values))
    # The unsigned map skips its darkest quarter, which would be invisible on hair.
    positions = (scaled + 1) / 2 if is_signed else 0.25 + 0.75 * scaled
    indices = (255 * positions.clip(0, 1)).astype(int)
    return np.asarray(_get_lookup_table(is_signed)[indices])


@cache
def _get_lookup_table(is_signed: bool) -> PixelArray:
    colour_map = pg.colormap.get("CET-CBD1" if is_signed else "viridis")  # both blue to yellow
    return np.asarray(colour_map.getLookupTable(nPts=256, alpha=False))
