"""Computes the training targets of each view with a teacher model, using no AU label.

FER+ and London have expression labels, which give the `anatomy` method's soft targets. FairFace has
none, so the current model pseudo-labels it. A warped view has the targets of its original.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from building.data import BASIC_KNOWLEDGE, FAIRFACE, FER, LONDON, TrainingImages
from building.views import HANDCRAFTED_LAYOUT, INVERTED, ORIGINAL, WARPED
from wsau_app.core.arrays import BoolArray, FloatArray, PixelArray
from wsau_app.core.facs import FACE_REGIONS, get_region_matrix
from wsau_app.learning.anatomy import compute_log_odds, train_anatomy
from wsau_app.learning.config import TrainingConfig
from wsau_app.learning.cues import load_anatomy
from wsau_app.learning.expressions import measure_profiles
from wsau_app.learning.fitting import summarize_training
from wsau_app.learning.rank_loss import sigmoid
from wsau_app.learning.targets import AuTargets, create_targets
from wsau_app.vision.features.blocks import ALL_BLOCKS, NETWORK, POINTS, POSE, Features

_CONFIG = TrainingConfig("anatomy", BASIC_KNOWLEDGE)
_AGE_INVARIANT_AUS = (12, 25, 26, 27, 43)  # not debiased; AU12 and AU25 select the calm faces
_AGE_WEIGHTS = {"0-2": 3, "50-59": 1.7, "60-69": 3.5, "more than 70": 5}
# Subtracted from FairFace's log-odds, because FER's faces were selected for showing AUs.
_CANDID_LOG_ODDS_OFFSET = 0.5
_FACE_REGION_BY_MEASURE = [0] * 4 + [1] * 3 + [2] * 10  # for the measures of `load_anatomy()`


class TrainingTargets(NamedTuple):
    """The network's training set. Every array but `region_matrix` has one row per view."""

    patches: PixelArray
    targets: FloatArray
    """The AUs, the raters' votes, and the anatomy measures, which keep the features general."""
    weights: FloatArray
    occlusion_labels: FloatArray
    """View x face region: 1 for a real occlusion, 0 for none, NaN if unknown."""
    is_inverted: BoolArray
    is_sharp: BoolArray
    sampling_weights: FloatArray
    region_matrix: BoolArray
    """Face region x target: the face regions that each target depends on."""


class Teacher:
    """A model that is first fitted on points and gradients, then on each network's features.

    `views` must include 2,000 neutral originals. With fewer, `train_anatomy` uses the default
    model's neutral statistics, which need the NETWORK block that the first fit lacks.
    """

    def __init__(self, images: TrainingImages, views: NDArray[np.void]) -> None:
        self._views = views
        image_indices = np.array(views["picture"])
        self._kinds = np.array(views["kind"])
        self._dataset_ids = images.dataset_ids[image_indices]
        self._demographics = images.demographics[image_indices]
        self._is_original = self._kinds == ORIGINAL
        self._is_upright = self._kinds != INVERTED
        # For each view, the index of its image's original view.
        self._original_indices = np.flatnonzero(self._is_original)[np.cumsum(self._is_original) - 1]
        self._occlusion_logits: FloatArray = np.full((len(views), len(FACE_REGIONS)), -np.inf)
        features = Features(HANDCRAFTED_LAYOUT, np.array(views["features"]))
        self._examples = images.create_examples(image_indices, features)
        self._is_labelled = self._is_original & self._examples.has_expression
        config = replace(_CONFIG, layout_override=HANDCRAFTED_LAYOUT)
        self.model = train_anatomy(self._examples[self._is_labelled], config)
        self._log_odds = compute_log_odds(self.model, features)

    def refit_model(
        self, network_features: FloatArray, visibility_logits: FloatArray, target_logits: FloatArray
    ) -> None:
        """Refit `model` on the results of `network.predict_views`."""
        blocks = [
            network_features if block == NETWORK else self._examples.features.get_block(block)
            for block in ALL_BLOCKS
        ]
        features = Features(ALL_BLOCKS, np.hstack(blocks))
        self._occlusion_logits = visibility_logits[:, : len(FACE_REGIONS)]
        occluded_regions = (self._occlusion_logits > -1)[self._original_indices]
        self._examples = replace(
            self._examples, features=features, occluded_regions=occluded_regions
        )
        # The model relies on the labels more than the network does, or it would underpredict AUs.
        probabilities, weights = self._compute_au_targets(teacher_weight=0, fairface_fraction=0.15)
        # Calm faces with no likely AU count as neutral: they show how neutral faces vary.
        is_neutral = self._find_calm_faces()[self._original_indices] & (probabilities.max(1) < 0.5)
        expression_fractions = self._examples.expression_fractions.copy()
        expression_fractions[is_neutral, -1] = 1
        is_used = self._is_upright & weights.any(1)
        examples = replace(self._examples, expression_fractions=expression_fractions)[is_used]
        targets = AuTargets(probabilities[is_used], weights[is_used] / weights[is_used].sum(0))
        model = train_anatomy(examples, _CONFIG, targets=targets)
        self.model = replace(
            model,
            training=summarize_training(self._examples[is_used & self._is_original], _CONFIG),
            profiles=measure_profiles(model, self._examples[self._is_labelled], None),
        )
        network_log_odds = target_logits[:, : len(model.aus)]
        self._log_odds = (compute_log_odds(model, features) + network_log_odds) / 2

    def create_training_targets(self) -> TrainingTargets:
        examples = self._examples
        probabilities, au_weights = self._compute_au_targets(
            teacher_weight=0.3, fairface_fraction=0.35
        )
        deviations = self._compute_point_deviations()[self._original_indices]
        measures = deviations @ load_anatomy().measures.T
        targets = np.column_stack(
            [probabilities, examples.expression_fractions, sigmoid(measures / 1.5)]
        )
        region_matrix = np.hstack(
            [
                get_region_matrix(self.model.aus),
                np.ones((len(FACE_REGIONS), len(BASIC_KNOWLEDGE.labels)), bool),
                np.eye(len(FACE_REGIONS), dtype=bool)[:, _FACE_REGION_BY_MEASURE],
            ]
        )
        weights = np.column_stack(
            [
                np.ones_like(probabilities),
                np.ones_like(examples.expression_fractions) * examples.has_expression[:, None],
                np.full_like(measures, 0.15),
            ]
        )
        weights *= self._is_upright[:, None] & ~(examples.occluded_regions @ region_matrix)

        is_inverted = ~self._is_upright
        sampling_weights = au_weights.max(1) ** 0.8
        sampling_weights[self._is_upright] += 0.1 * sampling_weights[self._is_upright].mean()
        sampling_weights[is_inverted] = 0.035 * sampling_weights.sum() / is_inverted.sum()
        # Real hands and sunglasses that the previous network detected confidently become labels.
        logits = self._occlusion_logits[self._original_indices]
        occlusion_labels = np.select([logits > 1, logits > -2.5], [1, np.nan], 0)
        return TrainingTargets(
            patches=np.array(self._views["patch"]),
            targets=targets.astype("f4"),
            weights=weights.astype("f4"),
            occlusion_labels=occlusion_labels.astype("f4"),
            is_inverted=is_inverted,
            is_sharp=self._dataset_ids != FER,
            sampling_weights=sampling_weights,
            region_matrix=region_matrix,
        )

    def _compute_point_deviations(self) -> FloatArray:
        deviations = self.model.neutral_statistics.compute_deviations(self._examples.features)
        return deviations.get_block(POINTS)

    def _compute_au_targets(
        self, teacher_weight: float, fairface_fraction: float
    ) -> tuple[FloatArray, FloatArray]:
        """View x AU: the probability that the AU is present, and that target's weight.

        `teacher_weight` is the weight of the teacher's prediction against an expression label's
        target. `fairface_fraction` is FairFace's fraction of the total weight.
        """
        aus = self.model.aus
        is_labelled = self._is_labelled
        label_targets = create_targets(
            self._examples[is_labelled], _CONFIG, aus, self._compute_point_deviations()[is_labelled]
        )
        probabilities = sigmoid(self._debias_log_odds())
        corrections = label_targets.probabilities - probabilities[is_labelled]
        probabilities[is_labelled] += (1 - teacher_weight) * corrections

        weights = np.zeros_like(self._log_odds)
        weights[is_labelled] = (1 - fairface_fraction) * label_targets.weights
        is_candid = self._is_original & (self._dataset_ids == FAIRFACE)
        ages = self._demographics[is_candid, 0]
        age_weights = np.array([_AGE_WEIGHTS.get(age, 1) for age in ages])
        weights[is_candid] = (fairface_fraction * age_weights / age_weights.sum())[:, None]
        yaw, pitch, _ = np.abs(self._views["pose"]).T
        weights[(yaw > 40) | (pitch > 25)] *= 0.2  # the teacher is unreliable at these poses
        weights *= ~(self._examples.occluded_regions @ get_region_matrix(aus))
        warp_factors = np.where(self._dataset_ids == LONDON, 0.1, 0.7)
        view_factors = np.select([self._is_original, self._kinds == WARPED], [1, warp_factors], 0)
        view_weights = weights[self._original_indices] * view_factors[:, None]
        return probabilities[self._original_indices].astype("f4"), view_weights.astype("f4")

    def _debias_log_odds(self) -> FloatArray:
        """The log-odds, with the effects of age, gender, race and pose regressed out of FairFace's.

        The regression is fitted on calm faces, so the network learns that a permanent wrinkle is
        not an AU.
        """
        log_odds = self._log_odds.copy()
        is_fairface = self._dataset_ids == FAIRFACE
        is_calm = self._find_calm_faces()
        is_reference = is_calm & (self._demographics[:, 0] == "20-29")
        one_hot_groups = [
            column[:, None] == np.unique(column[is_fairface]) for column in self._demographics.T
        ]
        pose_terms = self._examples.features.get_block(POSE).clip(-2.5, 2.5)
        covariates = np.hstack([*one_hot_groups, pose_terms])
        covariates[:, : -POSE.size] -= covariates[is_reference, : -POSE.size].mean(0)
        centred = covariates[is_calm] - covariates[is_calm].mean(0)
        ridge = 5 * np.eye(covariates.shape[1])
        pseudoinverse = np.linalg.solve(centred.T @ centred + ridge, centred.T)
        reference_mean = log_odds[is_reference].mean(0)
        residuals = log_odds - covariates @ (pseudoinverse @ log_odds[is_calm]) - reference_mean
        # Some groups' scores also have a larger spread.
        spreads = np.abs(residuals[is_calm])
        mean_spread = spreads.mean(0)
        predicted_spreads = mean_spread + covariates @ (pseudoinverse @ spreads)
        residuals *= mean_spread / np.maximum(predicted_spreads, mean_spread)
        indices = np.ix_(is_fairface, ~np.isin(self.model.aus, _AGE_INVARIANT_AUS))
        log_odds[indices] = (residuals + reference_mean - _CANDID_LOG_ODDS_OFFSET)[indices]
        return log_odds

    def _find_calm_faces(self) -> BoolArray:
        """The unoccluded original views from FairFace that have closed, unsmiling lips."""
        aus = self.model.aus
        return np.asarray(
            self._is_original
            & (self._dataset_ids == FAIRFACE)
            & ~self._examples.occluded_regions.any(1)
            & (self._log_odds[:, aus.index(12)] < -0.5)
            & (self._log_odds[:, aus.index(25)] < -0.5)
            & (np.abs(self._views["pose"][:, 0]) < 45)
        )
