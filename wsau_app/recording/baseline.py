"""A person's baseline for scoring: saved in a file, or taken from an interval of a recording."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wsau_app.core.arrays import BoolArray, FloatArray
from wsau_app.core.facs import FACE_REGIONS, get_region_matrix
from wsau_app.learning.model import Model
from wsau_app.recording.recording import Recording
from wsau_app.storage.archives import Arrays, Header, SavedArchive
from wsau_app.vision.features.blocks import POSE, Features, Layout
from wsau_app.vision.features.compute import compute_pose_terms
from wsau_app.vision.geometry import is_pose_reliable

BASELINE_SUFFIX = ".wsau-rest"


@dataclass(frozen=True, eq=False)
class Baseline(SavedArchive):
    """A person's neutral face, from `calibrate` or `load_baseline`.

    It stores features, not scores, so that one baseline works with every model.
    """

    KIND = "baseline"

    features: Features
    frame_count: int
    occluded_regions: tuple[str, ...] = ()
    """The face regions that could not be read. Their AUs get no offset."""

    @classmethod
    def from_features(
        cls, samples: Sequence[Features], occluded_regions: tuple[str, ...]
    ) -> Baseline:
        """Take the median of `samples`, one per frame, which is robust to blinks."""
        median = np.median([sample.values for sample in samples], axis=0).astype(np.float32)
        return cls(Features(samples[0].layout, median), len(samples), occluded_regions)

    @property
    def name(self) -> str:
        return self.file.name if self.file else f"unsaved {self.sha256[:8]}"

    def find_occluded_aus(self, aus: Sequence[int]) -> BoolArray:
        return np.asarray(np.isin(FACE_REGIONS, self.occluded_regions) @ get_region_matrix(aus))

    def compute_offsets(self, model: Model) -> FloatArray:
        offsets = model.compute_baseline_offsets(self.features)
        return np.where(self.find_occluded_aus(model.aus), 0, offsets)

    def _serialize(self) -> tuple[Header, Arrays]:
        header = {
            "blocks": self.features.layout.keys,
            "frames": self.frame_count,
            "hidden": self.occluded_regions,
        }
        return header, {"features": self.features.values}

    @classmethod
    def _deserialize(cls, header: Header, arrays: Arrays, path: Path) -> Baseline:
        features = Features(Layout.from_keys(header["blocks"]), arrays["features"].ravel())
        return cls(features, int(header["frames"]), tuple(header["hidden"]))


@dataclass(frozen=True, eq=False)
class IntervalBaseline:
    """A baseline from an interval of a recording. It needs the stored columns, not the video."""

    name: str
    scores: FloatArray
    """The median linear scores, with NaN for an AU that could not be read."""
    pose: Features
    file = None

    @property
    def sha256(self) -> str:
        """Identifies the baseline in a sidecar, like the hash of a saved one."""
        return hashlib.sha256(self.scores.tobytes() + self.pose.values.tobytes()).hexdigest()

    @classmethod
    def from_recording(
        cls, measured: Recording, face_id: int, start_s: float, end_s: float
    ) -> IntervalBaseline | None:
        """None if no AU of `face_id` can be read from `start_s` to `end_s`, inclusive."""
        times = measured["time_s"]
        yaw, pitch, _ = measured["pose"].T
        row_mask = (measured["face_id"] == face_id) & (start_s <= times) & (times <= end_s)
        row_mask &= is_pose_reliable(yaw, pitch)
        is_region_withheld = (measured["withholding_scores"][row_mask] > 0).any(1)
        is_au_withheld = is_region_withheld @ get_region_matrix(measured.aus)
        if is_au_withheld.all():
            return None
        au_columns = zip(measured["linear_scores"][row_mask].T, ~is_au_withheld.T, strict=True)
        medians = [
            np.median(scores[is_readable]) if is_readable.any() else np.nan
            for scores, is_readable in au_columns
        ]
        pose_terms = compute_pose_terms(np.median(yaw[row_mask]), np.median(pitch[row_mask]))
        name = f"{round(start_s, 2):g}-{round(end_s, 2):g} s"
        return cls(name, np.array(medians), Features(Layout(POSE), pose_terms))

    def compute_offsets(self, model: Model) -> FloatArray:
        return np.nan_to_num(model.compute_offsets_from_scores(self.scores, self.pose))


def load_baseline(path: Path | str) -> Baseline:
    """Load a saved baseline.

    Parameters:
        path: A file from `wsau calibrate`, the window or `Baseline.save`.

    Example:
        analyzer = Analyzer(baseline=load_baseline("anna.wsau-rest"))
    """
    return Baseline.load(Path(path))
