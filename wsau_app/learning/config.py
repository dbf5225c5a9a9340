"""The configuration of one training run."""

from dataclasses import dataclass

import numpy as np

from wsau_app.core import facs
from wsau_app.core.arrays import FloatArray
from wsau_app.core.errors import UsageError
from wsau_app.learning.knowledge import Knowledge
from wsau_app.learning.model import METHODS, Model
from wsau_app.vision.features.blocks import NETWORK, POINTS, POSE, Layout

_LAYOUT_BY_METHOD = {"anatomy": Layout(POINTS, NETWORK, POSE), "paper": Layout(POINTS, POSE)}


@dataclass(frozen=True)
class TrainingConfig:
    method: str
    knowledge: Knowledge
    aus: tuple[int, ...] = ()
    """Empty for all AUs that the method can learn."""
    alpha: float = 0.0
    """The weight of AU labels against expression labels: 0 is weak, 1 fully supervised."""
    seed: int = 0
    start_from: Model | None = None
    layout_override: Layout | None = None
    """Feature blocks to use instead of the method's default layout."""

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise UsageError(f"unknown method '{self.method}'; expected {' or '.join(METHODS)}")
        if not 0 <= self.alpha <= 1:
            raise UsageError(f"alpha must be between 0 and 1, not {self.alpha}")
        base_model = self.start_from
        if base_model is None:
            return
        if base_model.method != self.method:
            raise UsageError(
                f"the model to start from has the method {base_model.method}, not {self.method}"
            )
        if not {*base_model.knowledge.labels} <= {*self.knowledge.labels}:
            raise UsageError(
                "the model to start from was trained with the knowledge "
                f"'{base_model.knowledge.name}', which has expressions that "
                f"'{self.knowledge.name}' lacks"
            )
        if missing_aus := [facs.format_au(au) for au in self.aus if au not in base_model.aus]:
            raise UsageError(f"the model to start from does not score {', '.join(missing_aus)}")

    @property
    def layout(self) -> Layout:
        """The feature blocks of the model to train."""
        if self.start_from:
            return self.start_from.layout
        return self.layout_override or _LAYOUT_BY_METHOD[self.method]

    def get_initial_weights(self, aus: tuple[int, ...]) -> tuple[FloatArray, FloatArray]:
        """Copies of the weights and bias of `start_from` for `aus`, or zeros without it."""
        if self.start_from is None:
            weights = np.zeros((len(aus), self.layout.size), np.float32)
            return weights, np.zeros(len(aus), np.float32)
        au_indices = [self.start_from.aus.index(au) for au in aus]
        return self.start_from.weights[au_indices], self.start_from.bias[au_indices]
