"""The probability of each of the model's expressions, derived from the AU scores."""

from collections.abc import Iterator

import numpy as np

from wsau_app.analysis.measures.measure import Measure
from wsau_app.core.options import ExportOptions
from wsau_app.recording.recording import Recording
from wsau_app.recording.results import compute_row_expressions
from wsau_app.storage.csv_text import TEXT_FORMAT, ColumnGroup, escape_formula


class Expressions(Measure):
    def build_table_columns(
        self, recording: Recording, options: ExportOptions
    ) -> Iterator[ColumnGroup]:
        if options.expressions:
            labels = recording.provenance.model.knowledge.labels
            probabilities = compute_row_expressions(recording)
            escaped_labels = np.array([escape_formula(label) for label in labels], object)
            top_labels = escaped_labels[probabilities.argmax(1)]
            top_labels[np.isnan(probabilities[:, 0])] = ""
            yield ColumnGroup(["expression"], TEXT_FORMAT, top_labels)
            names = [f"expression_{label.replace(' ', '_')}" for label in labels]
            yield ColumnGroup(names, ".4f", probabilities)
