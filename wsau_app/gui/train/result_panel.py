"""A trained model's metrics beside the reference model's, and each AU's heatmap."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QGridLayout, QPlainTextEdit, QWidget

from wsau_app.core.facs import format_au, get_action_unit
from wsau_app.datasets.training import TrainingResult
from wsau_app.gui.shared.controls import (
    ValueComboBox,
    create_button,
    create_column,
    create_group,
    create_label,
    create_row,
    make_shrinkable,
    set_role,
)
from wsau_app.gui.shared.heatmap_panel import HeatmapPanel
from wsau_app.gui.shared.library import get_model_title
from wsau_app.gui.train.state import CompletedTraining
from wsau_app.learning.explanation import compute_weight_map

if TYPE_CHECKING:
    from wsau_app.learning.comparison import ModelComparison

_METRIC_TITLES_AND_FORMATS = {
    "expression_right": ("Expressions named rightly", "{:.0%}"),
    "rank_agreement": ("AUs in the expected order", "{:.0%}"),
    "aus_per_neutral_face": ("AUs on a neutral face (lower is better)", "{:.2f}"),
    "mean_f1": ("F1 against your AU marks", "{:.2f}"),
}
_METRIC_PHRASES = {
    "expression_right": "naming expressions",
    "rank_agreement": "finding each expression's AUs",
    "aus_per_neutral_face": "leaving resting faces alone",
    "mean_f1": "matching your AU marks",
}
_MIN_AU_LABELLED_IMAGES = 20  # on fewer, F1 is mostly noise
_NO_COMPARISON_TEXT = (
    "Whether the new model is better cannot be tested: these pictures are too few, or too alike. "
    "A second capture, or another person, would allow it."
)


class TrainResultPanel(QWidget):
    def __init__(self, use_model: Callable[[str], None]) -> None:
        super().__init__()
        self._result: CompletedTraining | None = None
        self._model_key = ""
        self._title_label = make_shrinkable(create_label(role="heading"))
        self.use_button = create_button("", lambda: use_model(self._model_key))
        self.verdict_label = create_label(wrap=True)
        grid = QGridLayout()
        self._reference_label = create_label(role="muted")
        grid.addWidget(create_label("On held-out pictures", "muted"), 0, 0)
        grid.addWidget(create_label("New", "muted"), 0, 1)
        grid.addWidget(self._reference_label, 0, 2)
        self.metric_labels = {
            metric: (create_label(title), create_label(role="figure"), create_label(role="figure"))
            for metric, (title, _) in _METRIC_TITLES_AND_FORMATS.items()
        }
        for row, labels in enumerate(self.metric_labels.values(), 1):
            for column, label in enumerate(labels):
                grid.addWidget(label, row, column)
        grid.setColumnStretch(0, 1)
        grid.setHorizontalSpacing(22)
        self._metrics_table = create_group(grid)
        self.note_label = create_label(role="muted", wrap=True)
        self._exclusions_edit = QPlainTextEdit(readOnly=True)
        self._exclusions_edit.setFixedHeight(62)
        self._au_combo_box = ValueComboBox(lambda _: self._update_heatmap())
        self._heatmap_panel = HeatmapPanel()
        self._heatmap_panel.title_label.hide()
        self.setLayout(
            create_column(
                create_row((self._title_label, 1), self.use_button),
                self.verdict_label,
                self._metrics_table,
                self.note_label,
                self._exclusions_edit,
                self._au_combo_box,
                (self._heatmap_panel, 1),
            )
        )

    def show_result(self, result: CompletedTraining) -> None:
        if result is self._result:
            return
        self._result = result
        self._model_key = result.model_key
        training = result.training_result
        comparison = training.comparison
        reference_title = result.reference_title
        self._title_label.setText(get_model_title(result.model_key))
        self.verdict_label.setText(_format_verdict(comparison, reference_title))
        has_improved = comparison and comparison.improved_metrics
        has_regressed = comparison and comparison.regressed_metrics
        self.use_button.setText("Use it anyway" if has_regressed else "Use it")
        set_role(self.use_button, "primary" if has_improved and not has_regressed else "")
        self._reference_label.setText(reference_title[:24])
        self._update_metrics_table(training)
        note = ""
        if comparison and result.has_leakage_risk:
            note = f"If “{reference_title}” was trained on these pictures, its figures flatter it."
        self.note_label.setText(note)
        self.note_label.setVisible(bool(note))
        exclusions = training.left_out.format_lines()
        self._exclusions_edit.setPlainText("\n".join(f"Left out: {line}" for line in exclusions))
        self._exclusions_edit.setVisible(bool(exclusions))
        self._au_combo_box.set_options(
            {str(au): f"{format_au(au)}  {get_action_unit(au).name}" for au in training.model.aus}
        )
        self._update_heatmap()

    def _update_metrics_table(self, training: TrainingResult) -> None:
        comparison = training.comparison
        self._metrics_table.setVisible(comparison is not None)
        reports = (comparison.new_report, comparison.reference_report) if comparison else ()
        au_labelled_count = training.model.training["faces_with_au_labels"]
        for metric, (title_label, *value_labels) in self.metric_labels.items():
            values = [report[metric] for report in reports]
            if metric == "mean_f1" and au_labelled_count < _MIN_AU_LABELLED_IMAGES:
                values = []
            _, value_format = _METRIC_TITLES_AND_FORMATS[metric]
            for label, value in zip(value_labels, values, strict=False):
                label.setText("" if value is None else value_format.format(value))
            for label in (title_label, *value_labels):
                label.setVisible(bool(values) and values[0] is not None)

    def _update_heatmap(self) -> None:
        assert self._result
        model = self._result.training_result.model
        au = int(self._au_combo_box.value)
        self._heatmap_panel.show_au(model, au, compute_weight_map(model, au))


def _format_verdict(comparison: ModelComparison | None, reference_title: str) -> str:
    if comparison is None:
        return _NO_COMPARISON_TEXT
    improved = " and ".join(_METRIC_PHRASES[metric] for metric in comparison.improved_metrics)
    regressed = " and ".join(_METRIC_PHRASES[metric] for metric in comparison.regressed_metrics)
    reference = f"“{reference_title}”"
    if improved and regressed:
        return f"The new model is better than {reference} at {improved}, but worse at {regressed}."
    if improved:
        return f"The new model is better than {reference} at {improved}."
    if regressed:
        return f"The new model is worse than {reference} at {regressed}."
    return f"The new model is not measurably different from {reference}."
