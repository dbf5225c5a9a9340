"""Statistics of neutral faces: their mean, the effect of pose, and variation between people."""

from dataclasses import dataclass, replace

import numpy as np

from wsau_app.core.arrays import FloatArray
from wsau_app.learning.cues import symmetrize_points
from wsau_app.vision.features.blocks import POINTS, POSE, Features, Layout

_COMPONENT_COUNT = 60
_RESIDUAL_VARIANCE_FRACTION = 0.3  # of each feature, outside the principal components


@dataclass(frozen=True, eq=False)
class NeutralStatistics:
    layout: Layout
    mean: FloatArray
    """The features of the mean neutral face, in a frontal pose."""
    pose: FloatArray
    """Pose term x feature: the apparent displacement of the points as the head rotates."""
    variation: FloatArray
    """Principal component x feature, one standard deviation long. Empty for a small sample."""

    def __post_init__(self) -> None:
        size = self.layout.size
        shapes = self.mean.shape, self.pose.shape, self.variation.shape[1:]
        expected = (size,), (POSE.size, size), (size,)
        if shapes != expected:
            raise ValueError(
                f"mean, pose and the rows of variation have shapes {shapes}; expected {expected}"
            )

    @classmethod
    def from_face_average(cls, faces: Features) -> NeutralStatistics:
        """The mean of `faces`, with no pose effect and no variation."""
        pose = np.zeros((POSE.size, faces.layout.size), np.float32)
        variation = np.zeros((0, faces.layout.size), np.float32)
        return cls(faces.layout, faces.values.mean(0), pose, variation)

    @classmethod
    def from_population(cls, faces: Features) -> NeutralStatistics:
        statistics = cls.from_face_average(faces)
        point_columns = faces.layout[POINTS]
        design = np.column_stack([np.ones(len(faces)), faces.get_block(POSE)])
        points = symmetrize_points(faces.get_block(POINTS))
        coefficients = np.linalg.lstsq(design, points, rcond=1e-3)[0]
        statistics.mean[point_columns] = coefficients[0]
        statistics.mean[faces.layout[POSE]] = 0
        statistics.pose[:, point_columns] = coefficients[1:]

        deviations = statistics.compute_deviations(faces).values
        scales = deviations.std(0) + 1e-4
        deviations /= scales
        variances, eigenvectors = np.linalg.eigh(deviations.T @ deviations / len(faces))
        components = eigenvectors[:, -_COMPONENT_COUNT:] * np.sqrt(variances[-_COMPONENT_COUNT:])
        return replace(statistics, variation=(components.T * scales).astype(np.float32))

    def select_blocks(self, layout: Layout) -> NeutralStatistics:
        mean, pose, variation = (
            Features(self.layout, array).select_values(layout)
            for array in (self.mean, self.pose, self.variation)
        )
        return NeutralStatistics(layout, mean, pose, variation)

    def recenter_mean(self, faces: Features) -> NeutralStatistics:
        """Shift the mean towards a few neutral `faces`. Keep `pose` and drop `variation`."""
        shift = self.compute_deviations(faces).values.sum(0) / (len(faces) + 1)
        return replace(self, mean=self.mean + shift, variation=self.variation[:0])

    def predict_neutral_features(self, faces: Features) -> Features:
        """The mean neutral face in the pose of each of `faces`."""
        values = faces.get_block(POSE) @ self.pose
        values += self.mean
        values[..., self.layout[POSE]] = faces.get_block(POSE)
        return Features(self.layout, values)

    def compute_deviations(self, faces: Features) -> Features:
        """Each face minus the neutral face in the same pose, with the points symmetrized."""
        deviations = self.predict_neutral_features(faces)
        np.subtract(faces.select_values(self.layout), deviations.values, out=deviations.values)
        deviations.get_block(POINTS)[:] = symmetrize_points(deviations.get_block(POINTS))
        return deviations

    def impute_missing_blocks(self, face: Features) -> Features:
        """One neutral `face`, with the blocks that it lacks estimated from `variation`."""
        observed_layout = Layout(*(block for block in self.layout if block in face.layout))
        if observed_layout.blocks == self.layout.blocks:
            return face
        observed = self.select_blocks(observed_layout)
        scales = np.linalg.norm(observed.variation, axis=0) + 1e-4
        components = observed.variation / scales
        # Ridge regression on the components. The ridge grows with the feature count because the
        # errors of neighbouring features are correlated.
        ridge = _RESIDUAL_VARIANCE_FRACTION * observed_layout.size / _COMPONENT_COUNT
        gram_matrix = components @ components.T + ridge * np.eye(len(components))
        projections = components @ (observed.compute_deviations(face).values / scales)
        values = self.predict_neutral_features(face).values
        values += np.linalg.solve(gram_matrix, projections) @ self.variation
        observed_columns = self.layout.get_column_indices(observed_layout)
        values[observed_columns] = face.select_values(observed_layout)
        return Features(self.layout, values)
