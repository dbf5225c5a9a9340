"""SVG line icons, rendered in the theme's colours."""

from PySide6.QtCore import QByteArray, Qt
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

from wsau_app.gui.shared.theme import theme

_SVG_PATHS = {
    "live": "M3 7h12v10H3zM15 11l6-3v8l-6-3",
    "review": "M3 5h18v14H3zM10 9l5 3-5 3z",
    "label": "M4 4h7l9 9-7 7-9-9zM8.2 8.2h.1",
    "train": "M4 4v16h16M7 7c2 8 6 9 12 9",
    "export": "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 19.5h14",
    "study": "M4 20h16M6.5 16v-5M12 16V5M17.5 16V9",
    "undo": "M9 5l-5 5 5 5M4 10h10a5 5 0 0 1 0 10h-3",
    "redo": "M15 5l5 5-5 5M20 10H10a5 5 0 0 0 0 10h3",
    "sound": "M4 9.5v5h4l4 4v-13l-4 4zM15.5 9a4 4 0 0 1 0 6M18 6a8 8 0 0 1 0 12",
    "muted": "M4 9.5v5h4l4 4v-13l-4 4zM16 9.5l5 5M21 9.5l-5 5",
    "fold": "M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5",
    "unfold": "M9 4v5H4M15 4v5h5M9 20v-5H4M15 20v-5h5",
    "play": "M8 5l11 7-11 7z",
    "pause": "M9 5v14M15 5v14",
    "stop": "M6.5 6.5h11v11h-11z",
    "back": "M14.5 6l-6 6 6 6",
    "forward": "M9.5 6l6 6-6 6",
    "previous": "M17 6l-6 6 6 6M7 6v12",
    "next": "M7 6l6 6-6 6M17 6v12",
    "close": "M7 7l10 10M17 7L7 17",
}
_PIXMAP_SIZE = 144


def create_icon(name: str, colour: str | None = None) -> QIcon:
    svg = (
        f'<svg viewBox="0 0 24 24"><path d="{_SVG_PATHS[name]}" fill="none" stroke-width="1.8" '
        f'stroke="{colour or theme.colours.text}" '
        'stroke-linecap="round" stroke-linejoin="round"/></svg>'
    )
    pixmap = QPixmap(_PIXMAP_SIZE, _PIXMAP_SIZE)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        QSvgRenderer(QByteArray(svg.encode())).render(painter)
    return QIcon(pixmap)
