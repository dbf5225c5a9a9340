"""Training a model with the configured method."""

from dataclasses import replace
from typing import Any

import numpy as np

from wsau_app.core.errors import UsageError
from wsau_app.core.progress import ProgressCallback, ignore_progress
from wsau_app.learning.anatomy import train_anatomy
from wsau_app.learning.config import TrainingConfig
from wsau_app.learning.examples import Examples
from wsau_app.learning.expressions import measure_profiles
from wsau_app.learning.model import Model
from wsau_app.learning.paper import train_paper


def fit_model(
    examples: Examples, config: TrainingConfig, progress: ProgressCallback = ignore_progress
) -> Model:
    if config.alpha == 0:
        examples = examples.drop_au_labels()
    elif not examples.has_au_labels.any():
        raise UsageError(f"alpha {config.alpha:g} requires AU labels, but the data has none")
    if config.method == "paper":
        model = train_paper(examples, config, progress)
    else:
        model = train_anatomy(examples, config, progress)
    profiles = measure_profiles(model, examples, config.start_from)
    return replace(model, training=summarize_training(examples, config), profiles=profiles)


def summarize_training(examples: Examples, config: TrainingConfig) -> dict[str, Any]:
    return {
        "faces": len(examples),
        "expressions": examples.count_by_expression(),
        "subjects": len(np.setdiff1d(examples.subjects, [""])),
        "faces_with_au_labels": int(examples.has_au_labels.sum()),
        "alpha": config.alpha,
        "seed": config.seed,
        "started_from": config.start_from.sha256 if config.start_from else None,
    }
