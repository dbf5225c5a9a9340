"""The side panel that holds the AU bars and the current AU's heatmap."""

from PySide6.QtWidgets import QWidget

from wsau_app.gui.shared.au_bars import AuBars
from wsau_app.gui.shared.controls import (
    STRETCH,
    create_column,
    create_label,
    create_panel,
    create_persistent_checkbox,
    create_row,
)
from wsau_app.gui.shared.display_state import DisplayState
from wsau_app.gui.shared.heatmap_panel import HeatmapPanel
from wsau_app.gui.shared.preferences import Preferences


class Inspector(QWidget):
    def __init__(self, display_state: DisplayState, preferences: Preferences, page: str) -> None:
        super().__init__()
        self.setFixedWidth(372)
        self._display_state = display_state
        self.au_bars = AuBars(display_state)
        self.heatmap_panel = HeatmapPanel()
        self.all_aus_checkbox = create_persistent_checkbox(
            "Show all", preferences, f"{page}/all", self.au_bars.set_all_aus_visible
        )
        self.sides_checkbox = create_persistent_checkbox(
            "Sides", preferences, f"{page}/sides", self.au_bars.set_sides_visible
        )
        self.sides_checkbox.setToolTip(
            "The person's own left and right, whether or not the view is mirrored"
        )
        self.contributions_checkbox = create_persistent_checkbox(
            "Show this frame's contributions",
            preferences,
            f"{page}/parts",
            display_state.set_contributions_visible,
        )
        heading = create_label("Action units", "heading")
        header = create_row(heading, STRETCH, self.sides_checkbox, self.all_aus_checkbox)
        bars_panel = create_panel(create_column(header, self.au_bars, spacing=4))
        self.weights_panel = create_panel(
            create_column((self.heatmap_panel, 1), self.contributions_checkbox)
        )
        self.setLayout(create_column((bars_panel, 2), (self.weights_panel, 3), spacing=10))
        display_state.changed.connect(self._update_heatmap)
        self._update_heatmap()

    def _update_heatmap(self) -> None:
        state = self._display_state
        model = state.displayed_frame.model if state.displayed_frame else None
        self.heatmap_panel.show_au(model, state.au, state.heatmap)
