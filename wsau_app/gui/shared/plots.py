"""The pyqtgraph charts: recent AU strengths, weights per landmark, and training loss."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QWidget

from wsau_app.core.arrays import FloatArray
from wsau_app.core.facs import format_au
from wsau_app.core.landmarks import POINT_GROUPS
from wsau_app.gui.shared.controls import create_column, create_legend_key, create_row
from wsau_app.gui.shared.theme import SERIES_COLOURS, theme
from wsau_app.learning.explanation import Heatmap
from wsau_app.learning.model import TOP_AU_COUNT, compute_strengths
from wsau_app.recording.results import FrameResult


class _Plot(QWidget):
    """A minimal chart that follows the theme and ignores mouse input."""

    def __init__(self, left_margin: int = 34) -> None:
        super().__init__()
        self._plot_widget = pg.PlotWidget(background=None, enableMenu=False)
        self._plot_widget.setMouseEnabled(False, False)
        self._plot_widget.hideButtons()
        self._plot_widget.setStyleSheet("background: transparent")
        self._x_axis = self._plot_widget.getAxis("bottom")
        self._y_axis = self._plot_widget.getAxis("left")
        self._y_axis.setWidth(left_margin)
        font = self.font()
        font.setPixelSize(11)
        for axis in (self._y_axis, self._x_axis):
            axis.setStyle(tickFont=font, tickLength=3, maxTickLevel=0)
        self._apply_theme()
        theme.changed.connect(self._apply_theme)

    def _apply_theme(self) -> None:
        for axis in (self._y_axis, self._x_axis):
            axis.setPen(theme.colours.line)
            axis.setTextPen(theme.colours.muted)


class RollingPlot(_Plot):
    def __init__(self, duration_s: float) -> None:
        super().__init__()
        self._plot_widget.setRange(xRange=(-duration_s, 1), yRange=(-0.05, 1.08), padding=0)
        self._y_axis.setTicks([[(0, "0"), (0.5, "0.5"), (1, "1")]])
        ages_s = range(0, int(duration_s), 5)
        time_ticks = [(-age_s, f"{age_s} s ago" if age_s else "now") for age_s in ages_s]
        self._x_axis.setTicks([time_ticks])
        self._plot_widget.addLine(y=0.5, pen=pg.mkPen("#80899980", dash=(4, 4)))
        colours = SERIES_COLOURS[:TOP_AU_COUNT]
        self._curves = [
            self._plot_widget.plot(pen=pg.mkPen(colour, width=2), connect="finite")
            for colour in colours
        ]
        self._legend_keys = [create_legend_key("", colour) for colour in colours]
        self._curve_aus: list[int | None] = [None] * TOP_AU_COUNT
        self._marker_lines: list[pg.InfiniteLine] = []
        legend = create_column(*self._legend_keys, spacing=2)
        self.setLayout(create_row((self._plot_widget, 1), legend))

    def set_markers(self, markers: Sequence[tuple[float, str]]) -> None:
        """`markers` holds (offset_s, text) pairs; `offset_s` is relative to now, so negative."""
        while len(self._marker_lines) < len(markers):
            line = pg.InfiniteLine(pen=pg.mkPen(SERIES_COLOURS[2], width=1.5), label=" ")
            line.label.setPosition(0.88 - 0.22 * (len(self._marker_lines) % 3))
            line.label.anchors = [(1, 0.5)] * 2
            self._plot_widget.addItem(line)
            self._marker_lines.append(line)
        for line, marker in zip_longest(self._marker_lines, markers):
            line.setVisible(marker is not None)
            if marker:
                offset_s, text = marker
                line.label.setColor(theme.colours.text)
                line.label.format = text[:24].replace("{", "{{").replace("}", "}}")
                line.setValue(offset_s)

    def plot_history(
        self, history: Sequence[FrameResult], face_id: int | None, aus: list[int]
    ) -> None:
        """Plot the strengths of `aus`. An AU keeps its colour for as long as it is in `aus`."""
        faces = [result.get_face(face_id) for result in history]
        if not faces or (latest_face := faces[-1]) is None:
            return
        new_aus = [au for au in aus if au not in self._curve_aus]
        for index, au in enumerate(self._curve_aus):
            if au not in aus:
                self._curve_aus[index] = new_aus.pop() if new_aus else None
        offsets_s = np.array([result.time_s for result in history]) - history[-1].time_s
        missing_scores = np.full(len(latest_face.aus), np.nan)
        scores = [
            face.scores if face and face.aus == latest_face.aus else missing_scores
            for face in faces
        ]
        strengths = compute_strengths(np.array(scores))
        for au, curve, key in zip(self._curve_aus, self._curves, self._legend_keys, strict=True):
            if au:
                curve.setData(offsets_s, strengths[:, latest_face.aus.index(au)])
                key.setText(f"● {format_au(au)}")
            else:
                curve.setData([], [])
                key.setText("")


class WeightChart(_Plot):
    """The x and y weights of the 49 landmarks, as in Fig. 2 of the paper."""

    def __init__(self) -> None:
        super().__init__()
        point_count = POINT_GROUPS["lips"].stop
        self._bar_graphs = [
            pg.BarGraphItem(
                x=np.arange(point_count) + offset,
                height=np.zeros(point_count),
                width=0.46,
                brush=colour,
                pen=pg.mkPen(None),
            )
            for offset, colour in ((-0.23, SERIES_COLOURS[0]), (0.23, SERIES_COLOURS[1]))
        ]
        for bar_graph in self._bar_graphs:
            self._plot_widget.addItem(bar_graph)
        for indices in list(POINT_GROUPS.values())[1:]:
            self._plot_widget.addLine(x=indices.start - 0.5, pen=pg.mkPen("#80899950"))
        group_ticks = [(np.mean(indices), name) for name, indices in POINT_GROUPS.items()]
        self._x_axis.setTicks([group_ticks])
        self._plot_widget.setXRange(-1, point_count, padding=0)
        self.setLayout(create_column(self._plot_widget))
        self.setMinimumHeight(70)
        self._plotted_values: FloatArray = np.zeros((point_count, 2))

    def plot_weights(self, heatmap: Heatmap | None) -> None:
        values = heatmap.axis_values if heatmap else np.zeros_like(self._plotted_values)
        if np.array_equal(values, self._plotted_values):
            return
        self._plotted_values = values
        for bar_graph, heights in zip(self._bar_graphs, values.T, strict=True):
            bar_graph.setOpts(height=heights)
        y_max = float(np.abs(values).max()) or 1
        y_min = -y_max if heatmap and heatmap.is_signed else 0
        self._plot_widget.setYRange(y_min, y_max, padding=0.1)
        self._y_axis.setTicks([[(y, f"{y:.2f}" if y else "0") for y in {y_min, 0, y_max}]])


class LossPlot(_Plot):
    def __init__(self) -> None:
        super().__init__(left_margin=44)
        pen = pg.mkPen(SERIES_COLOURS[0], width=2)
        self._curve = self._plot_widget.plot(pen=pen, antialias=True)
        self.setLayout(create_column(self._plot_widget))

    def plot_losses(self, losses: list[float]) -> None:
        self._curve.setData(np.arange(1, len(losses) + 1), losses)
