"""What the accuracy benchmarks share: the evaluation sets, and their command line."""

import argparse
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from wsau_app import Analyzer, ExportOptions, FaceResult, analyze_frame, analyze_table, load_model
from wsau_app.core.arrays import PixelArray

COMMON_15_AUS = (1, 2, 4, 5, 6, 7, 9, 10, 12, 15, 17, 20, 23, 25, 26)


@dataclass(frozen=True)
class EvaluationSets:
    sets_directory: Path
    """Holds one directory for each set, with its `labels.csv`."""
    data_directory: Path
    """Holds `london/`, and `speech/` with its `speech.csv`."""
    analyzer: Analyzer

    def analyze_set(self, name: str, stride: int = 1) -> pd.DataFrame:
        """The AU table of each image's largest face, joined with the set's labels."""
        directory = self.sets_directory / name
        labels = pd.read_csv(directory / "labels.csv")[::stride]
        options = ExportOptions(points=True, sides=True, expressions=True)
        table = analyze_table([directory / path for path in labels.path], self.analyzer, options)
        return pd.DataFrame(table, index=labels.index).join(labels, suffixes=("", "_label"))

    def list_london_images(self, expression: str) -> list[Path]:
        return sorted((self.data_directory / "london" / expression).iterdir())

    def find_face(self, image: PixelArray | Path) -> FaceResult | None:
        return next(iter(analyze_frame(image, self.analyzer).faces), None)


def run_benchmarks(
    description: str | None, benchmarks: Mapping[str, Callable[[EvaluationSets], None]]
) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sets", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--only", nargs="*", choices=benchmarks, default=list(benchmarks))
    arguments = parser.parse_args()
    logging.disable()  # otherwise each image without a readable face logs a note
    analyzer = Analyzer(load_model(arguments.model), max_faces=1)
    for name in arguments.only:
        benchmarks[name](EvaluationSets(arguments.sets, arguments.data, analyzer))
