"""Anatomical priors: each AU's face region, and the geometric evidence for it."""

import hashlib
import tomllib
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from wsau_app.core.arrays import FloatArray
from wsau_app.core.landmarks import AVERAGE_FACE, MIRROR_INDICES
from wsau_app.core.paths import RESOURCE_DIRECTORY

_MAX_LOG_ODDS = 10
_COUNTER_CUE_SLOPE = 1.5
_DEFAULT_LOG_ODDS_AGAINST = 3.5  # for an AU that no label supports
_LOWER_FACE_TOP_Y = 0.4
_SAME_HALF_PRIOR = 0.5
_OTHER_HALF_PRIOR = 0.05


def symmetrize_points(points: FloatArray) -> FloatArray:
    """Point features (... x 98) averaged with their mirror image."""
    coordinates = points.reshape(*points.shape[:-1], len(AVERAGE_FACE), 2)
    mirrored = coordinates[..., MIRROR_INDICES, :] * np.array([-1, 1], points.dtype)
    return np.asarray(((coordinates + mirrored) / 2).reshape(points.shape))


@dataclass(frozen=True)
class Anatomy:
    """The content of `resources/anatomy.toml`, which documents its keys."""

    measure_names: list[str]
    measures: FloatArray
    """Measure x point feature, in units of `measure_scales`."""
    measure_scales: FloatArray
    conditions: dict[str, dict[str, Any]]
    entries: dict[int, dict[str, Any]]
    sha256: str

    def compute_evidence(
        self, au: int, points: FloatArray, measure_deviations: FloatArray
    ) -> FloatArray:
        """The log-odds of `au` in each face. `measure_deviations` are relative to neutral."""
        entry = self.entries.get(au, {})
        cue = measure_deviations @ self._build_cue_vector(entry.get("cue", {}))
        counter_cue = measure_deviations @ self._build_cue_vector(entry.get("unless", {}))
        log_odds = entry.get("slope", 0) * (cue - entry.get("at", 0))
        log_odds -= _COUNTER_CUE_SLOPE * np.maximum(counter_cue - 1, 0)
        if "needs" in entry:
            weights, bias = self._compute_condition_weights(entry["needs"])
            log_odds += np.clip(points @ weights + bias, -_MAX_LOG_ODDS / 2, 0)
        if "is" in entry:
            weights, bias = self._compute_condition_weights(entry["is"])
            condition = points @ weights + bias
            log_odds = np.minimum(log_odds, condition) if "cue" in entry else condition
        return np.asarray(np.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS))

    def compute_geometric_weights(
        self, au: int, neutral_points: FloatArray
    ) -> tuple[FloatArray, float] | None:
        """Point weights and a bias for `au`, or None if geometry alone cannot score it."""
        entry = self.entries.get(au, {})
        if "is" not in entry:
            return None
        if "cue" not in entry:
            return self._compute_condition_weights(entry["is"])
        weights = entry["slope"] * self._build_cue_vector(entry["cue"]) @ self.measures
        offset = entry["slope"] * entry["at"] + entry.get("doubt", _DEFAULT_LOG_ODDS_AGAINST)
        return weights, -float(weights @ neutral_points) - offset

    def list_suppression_pairs(self, aus: tuple[int, ...]) -> list[list[int]]:
        """The `[suppressed AU, suppressing AU]` pairs within `aus`."""
        pairs = ([au, self.entries.get(au, {}).get("off_under", 0)] for au in aus)
        return [pair for pair in pairs if pair[1] in aus]

    def get_measure_mask(self, au: int) -> FloatArray:
        """1 for each measure that a cue or a condition of `au` uses, and 0 for the others."""
        entry = self.entries.get(au, {})
        conditions = [self.conditions[entry[key]] for key in ("needs", "is") if key in entry]
        names = [
            *entry.get("cue", ()),
            *entry.get("unless", ()),
            *(condition["measure"] for condition in conditions),
        ]
        return np.isin(self.measure_names, names).astype(float)

    def compute_spatial_prior(self, au: int, positions: FloatArray) -> FloatArray:
        """The prior scale at each (x, y) of `positions`: 1 in the AU's region, less outside it."""
        entry = self.entries.get(au)
        if entry is None:
            return np.full(len(positions), _SAME_HALF_PRIOR)
        center_x, center_y, half_width, half_height = entry["region"]
        x = (-np.abs(positions[:, 0]) - center_x) / half_width
        y = (positions[:, 1] - center_y) / half_height
        membership = np.exp(-((x**2 + y**2) ** 2) / 2)
        in_same_half = (positions[:, 1] > _LOWER_FACE_TOP_Y) == (center_y > _LOWER_FACE_TOP_Y)
        other_half_factor = entry.get("context", _OTHER_HALF_PRIOR) / _SAME_HALF_PRIOR
        factors = np.where(in_same_half, 1, other_half_factor)
        return np.asarray(factors * (_SAME_HALF_PRIOR + (1 - _SAME_HALF_PRIOR) * membership))

    def _build_cue_vector(self, cue: dict[str, float]) -> FloatArray:
        return np.array([cue.get(name, 0.0) for name in self.measure_names])

    def _compute_condition_weights(self, name: str) -> tuple[FloatArray, float]:
        """Point weights and a bias that give the log-odds of the condition `name`."""
        condition = self.conditions[name]
        index = self.measure_names.index(condition["measure"])
        side = "above" if "above" in condition else "below"
        slope = (1 if side == "above" else -1) / condition["within"]
        return slope * self.measure_scales[index] * self.measures[index], -slope * condition[side]


@cache
def load_anatomy() -> Anatomy:
    text = (RESOURCE_DIRECTORY / "anatomy.toml").read_text(encoding="utf-8")
    table = tomllib.loads(text)
    measures = table.pop("measures")
    conditions = table.pop("conditions")
    rows = np.zeros((len(measures), len(AVERAGE_FACE), 2))
    for row, measure in zip(rows, measures.values(), strict=True):
        for side, sign in (("plus", 1), ("minus", -1)):
            row[measure[side], "xy".index(measure["axis"])] += sign / len(measure[side])
    scales = np.array([measure["spread"] for measure in measures.values()])
    matrix = symmetrize_points(rows.reshape(len(rows), -1)) / scales[:, None]
    return Anatomy(
        measure_names=list(measures),
        measures=matrix.astype(np.float32),
        measure_scales=scales,
        conditions=conditions,
        entries={int(code.removeprefix("AU")): entry for code, entry in table.items()},
        sha256=hashlib.sha256(text.encode()).hexdigest(),
    )
