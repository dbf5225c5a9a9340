"""Training and evaluating on data on disk, with the user's options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wsau_app.core.errors import UsageError, WsauError
from wsau_app.core.progress import ProgressCallback, ignore_progress
from wsau_app.datasets.custom_expressions import merge_custom_expressions
from wsau_app.datasets.databases import get_evaluated_aus
from wsau_app.datasets.loading import LeftOut, load_examples
from wsau_app.learning.config import TrainingConfig
from wsau_app.learning.examples import Examples
from wsau_app.learning.fitting import fit_model
from wsau_app.learning.knowledge import BUILT_IN_KNOWLEDGE, NEUTRAL, Knowledge, load_knowledge
from wsau_app.learning.metrics import EvaluationReport
from wsau_app.learning.model import Model, load_model

if TYPE_CHECKING:
    from wsau_app.learning.comparison import ModelComparison

SEMI_SUPERVISED_ALPHA = 0.5
MIN_IMAGES_PER_LABEL = 10
_HELD_OUT_DESCRIPTION = "held-out pictures of its own training folder"  # saved in the model


@dataclass(frozen=True)
class TrainingOptions:
    """The options of `wsau train`, each described below.

    Example:
        options = TrainingOptions(start_from="default", aus=[6, 12])
    """

    method: str | None = None
    """`anatomy` or `paper`. By default that of `start_from`, or else `anatomy`."""
    knowledge: str | Path | None = None
    """`basic`, `pain` or a file. By default that of `start_from`, or else `basic`."""
    aus: Sequence[int] = ()
    alpha: float | None = None
    """The weight of AU labels. Training defaults to 0.5 where there are any; evaluation to 0."""
    seed: int = 0
    start_from: Model | str | Path | None = None
    database_landmarks: bool = False
    """Use the landmark files of CK+ or UNBC-McMaster in place of the face mesh."""

    @property
    def input_paths(self) -> list[Path | None]:
        """The knowledge file and the base model's file, which no output may overwrite."""
        is_custom = self.knowledge is not None and self.knowledge not in BUILT_IN_KNOWLEDGE
        knowledge_path = Path(str(self.knowledge)) if is_custom else None
        model_path = resolve_model(self.start_from).file if self.start_from else None
        return [knowledge_path, model_path]

    def create_config(self, data: Sequence[Path]) -> TrainingConfig:
        """Resolve the defaults, and add the custom expressions of `data` to the knowledge."""
        base_model = resolve_model(self.start_from) if self.start_from else None
        method = self.method or (base_model.method if base_model else "anatomy")
        _check_landmark_source(self, method)
        if base_model and self.knowledge is None:
            knowledge = base_model.knowledge
        else:
            knowledge = load_knowledge(self.knowledge or "basic")
        return TrainingConfig(
            method=method,
            knowledge=merge_custom_expressions(knowledge, data),
            aus=tuple(sorted(set(self.aus))),
            alpha=self.alpha or 0.0,
            seed=self.seed,
            start_from=base_model,
        )


class TrainingResult(NamedTuple):
    model: Model
    left_out: LeftOut
    comparison: ModelComparison | None
    """None without a reference model, or if no fold could be held out."""


def resolve_model(model: Model | str | Path) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def train(
    data: Sequence[Path],
    options: TrainingOptions,
    progress: ProgressCallback = ignore_progress,
    table_path: Path | None = None,
    reference_model: Model | None = None,
) -> TrainingResult:
    """Train a model, and compare it with `reference_model` if that is given.

    `table_path` is a label table that is stored outside the directory that it labels.
    """
    config = options.create_config([table_path] if table_path else data)
    read_aus = options.alpha != 0
    examples, left_out = load_examples(
        data, config.knowledge, options.database_landmarks, progress, read_aus, table_path
    )
    if options.alpha is None and examples.has_au_labels.any():
        config = replace(config, alpha=SEMI_SUPERVISED_ALPHA)
    try:
        model = fit_model(examples, config, progress)
    except WsauError as error:  # the excluded images are often the cause
        raise type(error)(
            "\n  left out: ".join([str(error), *left_out.format_lines()[-10:]])
        ) from None
    landmarks = "database" if options.database_landmarks else "face mesh"
    model = replace(model, training={**model.training, "landmarks": landmarks})
    comparison = None
    if reference_model:
        from wsau_app.learning.comparison import compare_held_out  # slow to import

        if comparison := compare_held_out(examples, config, reference_model, progress):
            model = replace(model, quality={"data": _HELD_OUT_DESCRIPTION, **comparison.new_report})
    return TrainingResult(model, left_out, comparison)


def evaluate(
    data: Path,
    options: TrainingOptions,
    model: Model | None = None,
    train_on: Path | None = None,
    folds: int = 5,
    repeats: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> tuple[EvaluationReport, LeftOut]:
    """Test `model` on `data`, or a model trained on `train_on`. With neither, cross-validate."""
    from wsau_app.learning import evaluation  # imports SciPy's graph routines

    def load_dataset(path: Path, knowledge: Knowledge) -> tuple[Examples, LeftOut]:
        return load_examples([path], knowledge, options.database_landmarks, progress)

    if model:
        training_options = replace(options, aus=(), database_landmarks=False)
        if train_on or repeats or training_options != TrainingOptions():
            raise UsageError("training options do not apply when a given model is evaluated")
        _check_landmark_source(options, model.method)
        examples, left_out = load_dataset(data, model.knowledge)
        return evaluation.evaluate_model(model, examples, sorted(set(options.aus))), left_out
    if not options.aus and not train_on:
        options = replace(options, aus=get_evaluated_aus(data))
    config = options.create_config([train_on or data])
    examples, left_out = load_dataset(data, config.knowledge)
    if train_on is None:
        return evaluation.cross_validate(examples, config, folds, repeats, progress), left_out
    training_set, training_left_out = load_dataset(train_on, config.knowledge)
    report = evaluation.evaluate_cross_database(training_set, examples, config, repeats, progress)
    return report, left_out.merge(training_left_out)


def list_data_warnings(counts: Mapping[str, int], method: str) -> list[str]:
    """`counts` is the number of usable images for each label, including zeros."""
    warnings = []
    if method == "anatomy" and not counts.get(NEUTRAL):
        warnings.append(
            "There are no neutral pictures, so resting faces may show AUs. Add about ten."
        )
    if missing := [label for label, count in counts.items() if not count and label != NEUTRAL]:
        warnings.append(f"There are no pictures of {_join_with_or(missing)}.")
    if rare := [label for label, count in counts.items() if 0 < count < MIN_IMAGES_PER_LABEL]:
        labels = _join_with_or(rare)
        warnings.append(f"There are fewer than {MIN_IMAGES_PER_LABEL} pictures of {labels}.")
    return warnings


def _check_landmark_source(options: TrainingOptions, method: str) -> None:
    if options.database_landmarks and method != "paper":
        raise UsageError(f"database landmarks need the paper method, not {method}")


def _join_with_or(names: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
