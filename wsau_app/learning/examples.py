"""Faces with their labels, as arrays ready for training or testing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from wsau_app.core.arrays import BoolArray, FloatArray, IntArray
from wsau_app.core.facs import get_region_matrix
from wsau_app.vision.features.blocks import Features


@dataclass(frozen=True)
class Examples:
    features: Features
    expressions: tuple[str, ...]
    """`Knowledge.labels`: the expressions in order, then neutral."""
    expression_fractions: FloatArray
    """Face x expression. One-hot for a label, fractions for raters' votes, all 0 for no label."""
    labelled_aus: tuple[int, ...]
    au_labels: FloatArray
    """Face x labelled AU: 1 present, 0 absent, NaN unknown."""
    subjects: NDArray[np.str_]
    """Empty where unknown."""
    clips: NDArray[np.str_]
    """The video or capture that each image comes from; empty where unknown."""
    weights: FloatArray
    """Above 1 for the faces of a small dataset that is combined with a large one."""
    occluded_regions: BoolArray
    """Face x face region: whether the region cannot be read."""

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: BoolArray | IntArray) -> Examples:
        return replace(
            self,
            features=self.features[rows],
            expression_fractions=self.expression_fractions[rows],
            au_labels=self.au_labels[rows],
            subjects=self.subjects[rows],
            clips=self.clips[rows],
            weights=self.weights[rows],
            occluded_regions=self.occluded_regions[rows],
        )

    @property
    def is_neutral(self) -> BoolArray:
        return self.expression_fractions[:, -1] > 0.5

    @property
    def has_expression(self) -> BoolArray:
        return np.asarray(self.expression_fractions.sum(1) > 0)

    @property
    def has_au_labels(self) -> BoolArray:
        return np.asarray(np.isfinite(self.au_labels).any(1))

    @property
    def positive_aus(self) -> list[int]:
        """The AUs that are labelled as present in some face."""
        is_positive = (self.au_labels == 1).any(0)
        return [au for au, present in zip(self.labelled_aus, is_positive, strict=True) if present]

    def compute_withheld_mask(self, aus: Sequence[int]) -> BoolArray:
        """Face x `aus`: whether the AU depends on an occluded region."""
        return np.asarray(self.occluded_regions @ get_region_matrix(aus))

    def select_au_labels(self, aus: Sequence[int]) -> FloatArray:
        """Face x `aus`, NaN for an AU that the data does not label."""
        labels = np.full((len(self), len(aus)), np.nan, np.float32)
        for column, au in enumerate(aus):
            if au in self.labelled_aus:
                labels[:, column] = self.au_labels[:, self.labelled_aus.index(au)]
        return labels

    def drop_au_labels(self, rows: BoolArray | bool = True) -> Examples:
        return replace(self, au_labels=np.where(np.reshape(rows, (-1, 1)), np.nan, self.au_labels))

    def count_by_expression(self) -> dict[str, int]:
        """The number of faces that have each expression as their most probable one."""
        label_indices = self.expression_fractions[self.has_expression].argmax(1)
        counts = np.bincount(label_indices, minlength=len(self.expressions))
        return dict(zip(self.expressions, counts.tolist(), strict=True))
