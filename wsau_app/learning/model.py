"""The trained model (one linear score per AU), its file format, and score conversions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from wsau_app.core import facs
from wsau_app.core.arrays import BoolArray, FloatArray
from wsau_app.core.errors import InstallError
from wsau_app.core.paths import PRETRAINED_DIRECTORY
from wsau_app.learning.knowledge import Knowledge
from wsau_app.learning.neutral_statistics import NeutralStatistics
from wsau_app.storage.archives import Arrays, Header, SavedArchive
from wsau_app.vision.features.blocks import Features, Layout

METHODS = ("anatomy", "paper")
PRETRAINED_MODELS = ("default", "paper")
MODEL_SUFFIX = ".wsau"
TOP_AU_COUNT = 5
# Steep, so that an AU keeps its strength until the suppressing AU is near its threshold.
_SUPPRESSION_SLOPE = 2


@dataclass(frozen=True, eq=False)
class Model(SavedArchive):
    """From `load_model` or `train`. `aus` lists the AUs that it scores."""

    KIND = "model"

    method: str
    aus: tuple[int, ...]
    knowledge: Knowledge
    layout: Layout
    """The feature blocks that `weights` applies to."""
    weights: FloatArray
    """AU x feature."""
    bias: FloatArray
    scales: FloatArray
    """For each AU, the raw distance from a typical neutral face to the threshold."""
    neutral_statistics: NeutralStatistics
    training: Mapping[str, Any] = field(default_factory=dict)
    """A summary of the training data and options."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The method's hyperparameters at training time; empty for a model of format 1."""
    quality: Mapping[str, Any] = field(default_factory=dict)
    """Its evaluation report; empty if it was not evaluated."""
    profiles: Mapping[str, list[float]] = field(default_factory=dict)
    """By expression: how often it detected each AU in the training images."""

    def __post_init__(self) -> None:
        au_count = len(self.aus)
        shapes = [array.shape for array in (self.weights, self.bias, self.scales)]
        expected = [(au_count, self.layout.size), (au_count,), (au_count,)]
        if shapes != expected:
            raise ValueError(f"weights, bias and scales have shapes {shapes}; expected {expected}")
        if any(np.shape(profile) != (au_count,) for profile in self.profiles.values()):
            raise ValueError(f"each profile must have {au_count} values, one per AU")
        if not {*self.layout} <= {*self.neutral_statistics.layout}:
            raise ValueError(f"neutral_statistics lacks one of the blocks {self.layout.keys}")
        if self.method not in METHODS:
            raise ValueError(f"unknown method '{self.method}'")
        if not au_count or (self.scales <= 0).any():
            raise ValueError("aus must not be empty, and scales must be positive")

    def compute_scores(self, features: Features) -> FloatArray:
        """Scores with 0 at the threshold and, for `anatomy`, a typical neutral face at -1."""
        return self.apply_thresholds(self.compute_linear_scores(features))

    def compute_masked_scores(self, features: Features, occluded_regions: BoolArray) -> FloatArray:
        """Scores with NaN for the AUs that depend on `occluded_regions` (face x face region)."""
        is_withheld = occluded_regions @ facs.get_region_matrix(self.aus)
        return np.where(is_withheld, np.nan, self.compute_scores(features))

    def compute_linear_scores(self, features: Features) -> FloatArray:
        values = features.select_values(self.layout)
        # Not `@`: for one face, BLAS wakes threads that then spin on the cores the mesh needs.
        raw_scores: FloatArray = np.einsum("...f,af->...a", values, self.weights)
        return np.asarray((raw_scores + self.bias) / self.scales)

    @property
    def suppression_pairs(self) -> list[list[int]]:
        """`[suppressed AU, suppressing AU]` pairs; FACS codes only one AU of each pair."""
        return [pair for pair in self.settings.get("gives_way", ()) if {*pair} <= {*self.aus}]

    def apply_thresholds(self, linear_scores: FloatArray) -> FloatArray:
        """Apply `suppression_pairs` or, for a `paper` model, a threshold for each face.

        A `paper` model only ranks AUs, so its threshold is between the fifth and sixth scores.
        """
        if self.method != "paper":
            scores = np.array(linear_scores)
            for pair in self.suppression_pairs:
                index, suppressor_index = map(self.aus.index, pair)
                limit = -_SUPPRESSION_SLOPE * linear_scores[..., suppressor_index]
                scores[..., index] = np.minimum(linear_scores[..., index], limit)
            return scores
        # Break ties, which would otherwise make a sixth AU present.
        scores = linear_scores - np.linspace(0, 1e-6, len(self.aus))
        ascending = np.sort(scores)
        if len(self.aus) <= TOP_AU_COUNT:
            return np.asarray(scores - ascending[..., :1] + 1)
        lowest_present = ascending[..., -TOP_AU_COUNT, None]
        highest_absent = ascending[..., -TOP_AU_COUNT - 1, None]
        return scores - (lowest_present + highest_absent) / 2

    def compute_baseline_offsets(self, baseline: Features) -> FloatArray:
        """The offsets to subtract from a person's scores, given their `baseline` features."""
        baseline = self.neutral_statistics.impute_missing_blocks(baseline)
        return self.compute_offsets_from_scores(self.compute_linear_scores(baseline), baseline)

    def compute_offsets_from_scores(
        self, baseline_scores: FloatArray, pose: Features
    ) -> FloatArray:
        """Like `compute_baseline_offsets`, given the baseline's linear scores and head pose."""
        neutral_features = self.neutral_statistics.predict_neutral_features(pose)
        offsets = baseline_scores - self.compute_linear_scores(neutral_features)
        # Halve negative offsets: a threshold lowered on one face's evidence adds false positives.
        offsets = np.maximum(offsets, offsets / 2)
        # Closed eyes look the same whatever their baseline size; an offset would only hide blinks.
        return np.where(np.array(self.aus) == facs.EYES_CLOSED, 0, offsets)

    def _serialize(self) -> tuple[Header, Arrays]:
        header = {
            "method": self.method,
            "aus": {facs.format_au(au): facs.get_action_unit(au).name for au in self.aus},
            "knowledge": self.knowledge.to_table(),
            "blocks": self.layout.keys,
            "rest_blocks": self.neutral_statistics.layout.keys,
            "training": self.training,
            "settings": self.settings,
            "quality": self.quality,
            "profiles": self.profiles,
        }
        arrays = {
            "weights": self.weights,
            "bias": self.bias,
            "scales": self.scales,
            "rest_mean": self.neutral_statistics.mean,
            "rest_pose": self.neutral_statistics.pose,
            "rest_variation": self.neutral_statistics.variation,
        }
        return header, arrays

    @classmethod
    def _deserialize(cls, header: Header, arrays: Arrays, path: Path) -> Model:
        return cls(
            method=header["method"],
            aus=tuple(int(code.removeprefix("AU")) for code in header["aus"]),
            knowledge=Knowledge.from_table(header["knowledge"], path),
            layout=Layout.from_keys(header["blocks"]),
            weights=arrays["weights"],
            bias=arrays["bias"],
            scales=arrays["scales"],
            neutral_statistics=NeutralStatistics(
                layout=Layout.from_keys(header["rest_blocks"]),
                mean=arrays["rest_mean"],
                pose=arrays["rest_pose"],
                variation=arrays["rest_variation"],
            ),
            training=dict(header["training"]),
            settings=dict(header["settings"]),
            quality=dict(header["quality"]),
            profiles=dict(header["profiles"]),
        )


def load_model(name_or_file: str | Path = "default") -> Model:
    """Open a model.

    Parameters:
        name_or_file: `default` or `paper` for a shipped model, or a model file.

    Example:
        analyzer = Analyzer(load_model("paper"))
    """
    path = Path(name_or_file)
    if name_or_file in PRETRAINED_MODELS:
        path = PRETRAINED_DIRECTORY / f"{name_or_file}{MODEL_SUFFIX}"
        if not path.is_file():
            raise InstallError(f"{path}: the shipped model is missing; reinstall wsau")
    return Model.load(path)


def get_baseline_model(model: Model) -> Model:
    """`model`, or the default model instead of a `paper` model, which reports AUs on any face."""
    return model if model.method == "anatomy" else load_model()


def compute_strengths(scores: FloatArray) -> FloatArray:
    """Map `scores` to 0..1: 0.125 for a neutral face, 0.5 at the threshold, slowly nearing 1."""
    magnitudes = np.abs(scores)
    # The cap keeps the strength of an absent AU from being rounded up to 0.5.
    absent_strengths = np.minimum(0.5 / (1 + magnitudes + 2 * magnitudes**2), 0.4999)
    return np.where(scores < 0, absent_strengths, 1 - 0.5 / (1 + magnitudes))


def convert_strengths_to_scores(strengths: FloatArray) -> FloatArray:
    """The inverse of `compute_strengths`."""
    odds = 0.5 / np.minimum(strengths, 1 - strengths).clip(1e-5) - 1
    return np.where(strengths < 0.5, (1 - np.sqrt(1 + 8 * odds)) / 4, odds)


def compute_presence(scores: FloatArray, top_k: int | None = None) -> BoolArray:
    """Whether each AU is present: at or above the threshold, or among the `top_k` highest.

    Withholding an AU raises the others' ranks, so in such a row they must also reach the threshold.
    """
    if top_k is None:
        return scores >= 0
    ranks = np.argsort(np.argsort(-scores, kind="stable"))
    is_complete = np.isfinite(scores).all(-1, keepdims=True)
    return np.asarray((ranks < top_k) & (is_complete | (scores >= 0)))


def select_top_aus(scores: FloatArray, aus: tuple[int, ...]) -> list[list[int]]:
    """For each row of scores, the five highest AUs that are not withheld, in descending order."""
    order = np.argsort(-scores, kind="stable")[:, :TOP_AU_COUNT].tolist()
    counts = np.isfinite(scores).sum(1).tolist()
    return [[aus[index] for index in row[:count]] for row, count in zip(order, counts, strict=True)]
