"""The dialog that displays the Markdown manual."""

from PySide6.QtCore import QRegularExpression, Qt, QUrl
from PySide6.QtGui import QDesktopServices, QTextCursor, QTextDocument, QTextTable
from PySide6.QtWidgets import QDialog, QTextBrowser, QWidget

from wsau_app.core.paths import MANUAL_DIRECTORY
from wsau_app.gui.shared.controls import (
    STRETCH,
    IconButton,
    create_button,
    create_column,
    create_row,
)

_CONTENTS_PAGE = "README.md#pages"
_IMAGE_WIDTH = 800


class ManualDialog(QDialog):
    def __init__(self, parent: QWidget, page: str) -> None:
        super().__init__(parent)
        self.setWindowTitle("The wsau manual")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(900, 700)
        self.browser = QTextBrowser(openLinks=False)
        self.browser.document().setDocumentMargin(18)
        self.browser.anchorClicked.connect(self._open_link)
        self.browser.sourceChanged.connect(self._format_document)
        back_button = IconButton("back", "Back", self.browser.backward)
        contents_button = create_button("Contents", lambda: self.show_page(_CONTENTS_PAGE))
        layout = create_column(create_row(back_button, contents_button, STRETCH), self.browser)
        layout.setContentsMargins(10, 10, 10, 10)
        self.setLayout(layout)
        self.show_page(page)

    def show_page(self, page: str) -> None:
        self._open_link(QUrl.fromLocalFile(f"{MANUAL_DIRECTORY}/").resolved(QUrl(page)))

    def _open_link(self, link: QUrl) -> None:
        url = self.browser.source().resolved(link)
        if not url.isLocalFile():
            QDesktopServices.openUrl(url)
        elif url.path().endswith(".md"):
            self.browser.setSource(url, QTextDocument.ResourceType.MarkdownResource)
            if url.fragment():  # Qt creates no anchors for headings, so search for the text.
                pattern = "(?i)^" + url.fragment().replace("-", " ").replace("s", "'?s") + "$"
                self.browser.moveCursor(QTextCursor.MoveOperation.End)
                self.browser.find(QRegularExpression(pattern), QTextDocument.FindFlag.FindBackward)

    def _format_document(self) -> None:
        """Pad the tables and scale the images to the page width."""
        document = self.browser.document()
        for frame in document.rootFrame().childFrames():
            if isinstance(frame, QTextTable):
                table_format = frame.format()
                table_format.setMargin(8)
                table_format.setCellPadding(5)
                frame.setFormat(table_format)
        cursor = QTextCursor(document)
        while not (cursor := document.find("\N{OBJECT REPLACEMENT CHARACTER}", cursor)).isNull():
            image_format = cursor.charFormat().toImageFormat()
            image_format.setWidth(_IMAGE_WIDTH)
            cursor.setCharFormat(image_format)
