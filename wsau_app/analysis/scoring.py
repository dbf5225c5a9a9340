"""From measurements to reported scores: corrections, baselines, thresholds and withholding."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from wsau_app.analysis.main_face import MainFaceSelector
from wsau_app.analysis.people import ResolvedPeople
from wsau_app.core.arrays import FloatArray
from wsau_app.core.facs import EYES_CLOSED, FACE_REGIONS, SIDED_AUS, get_region_matrix
from wsau_app.learning.model import Model
from wsau_app.recording.baseline import Baseline, IntervalBaseline
from wsau_app.recording.corrections import Corrections, Mark
from wsau_app.recording.recording import Provenance, Recording
from wsau_app.vision.features.blocks import NETWORK
from wsau_app.vision.geometry import is_pose_reliable

type Baselines = Mapping[int | None, Baseline | IntervalBaseline]
"""By `face_id`, with None for the main face."""

_ASYMMETRY_TOLERANCE = 0.4  # in score units; lighting from one side causes this much
_TOLERANCE_DOUBLING_YAW = 10  # degrees


@dataclass(frozen=True, eq=False)
class Scorer:
    """One recording's corrections and baselines. All interfaces score through this class."""

    provenance: Provenance
    people: ResolvedPeople
    baselines: Baselines

    @classmethod
    def create(
        cls,
        provenance: Provenance,
        baselines: Baselines | None = None,
        markers: Sequence[Mark] = (),
        corrections: Corrections | None = None,
        chunks: Iterable[Recording] = (),
    ) -> Scorer:
        """`chunks` is the whole measured recording, read only if `corrections` has people.

        A face's entry in `baselines` overrides the baseline interval in its corrections.
        """
        corrections = corrections or Corrections()
        people = ResolvedPeople.resolve(corrections.people, chunks)
        provenance = replace(provenance, people=people.people, marks=(*corrections.marks, *markers))
        return cls(provenance, people, people.baselines).override_baselines(baselines or {})

    def override_baselines(self, overrides: Baselines) -> Scorer:
        baselines = {**self.baselines, **overrides}
        names = {face_id: baseline.name for face_id, baseline in baselines.items()}
        return Scorer(replace(self.provenance, baseline_names=names), self.people, baselines)

    def merge_ids(self, chunk: Recording) -> Recording:
        """Apply the corrections' ids, names and marks. This is idempotent."""
        return replace(self.people.merge_ids(chunk), provenance=self.provenance)

    def score(self, chunk: Recording, main_face_id: int | None = None) -> Recording:
        return _add_scores(self.merge_ids(chunk), self.baselines, main_face_id)

    def score_chunks(self, chunks: Iterable[Recording]) -> Iterator[Recording]:
        """Score a whole recording, then report what could not be applied to it.

        Chunks are buffered only while a baseline is waiting for the main face to be determined.
        """
        selector = MainFaceSelector()
        seen_ids: set[int] = set()
        buffered: list[Recording] = []
        chunk = None
        for chunk in map(self.merge_ids, chunks):
            buffered.append(chunk)
            if self.baselines:
                selector.add(chunk)
                seen_ids.update(chunk.face_ids)
            if None not in self.baselines or selector.is_settled or not seen_ids:
                yield from (self.score(pending, selector.face_id) for pending in buffered)
                buffered.clear()
        problems = describe_unapplied_baselines(self.baselines, seen_ids, selector.face_id)
        problems += self.people.problems
        if chunk is not None and problems:
            buffered.append(chunk.create_message_chunk(*problems))
        yield from (self.score(pending, selector.face_id) for pending in buffered)


def describe_unapplied_baselines(
    baselines: Baselines, face_ids: Iterable[int], main_face_id: int | None
) -> list[str]:
    """A message for each baseline that applies to none of the recording's `face_ids`."""
    missing_ids = sorted({*baselines} - {None, *face_ids})  # type: ignore[type-var]
    messages = [
        f"has no face {face_id}, so its baseline was not applied" for face_id in missing_ids
    ]
    if None in baselines and main_face_id is not None and main_face_id in baselines:
        messages.append(
            f"face {main_face_id} is the main face, so only its own baseline was applied"
        )
    return messages


def _add_scores(recording: Recording, baselines: Baselines, main_face_id: int | None) -> Recording:
    """Add three columns, and set `gaze` to NaN where the eyes are closed or withheld.

    scores: row x AU; 0 at the AU's threshold, and NaN if the AU is withheld.
    sides: row x AU x side; the same for the person's left and right.
    baseline: whether a baseline was applied to the row.
    """
    model = recording.provenance.model
    linear_scores = np.array(recording["linear_scores"])
    has_baseline = np.zeros(len(recording), bool)
    if None in baselines:
        baselines = {main_face_id: baselines[None], **baselines}
    for face_id, baseline in baselines.items():
        if face_id is not None:
            face_mask = recording["face_id"] == face_id
            linear_scores[face_mask] -= _get_baseline_offsets(model, baseline)
            has_baseline |= face_mask

    asymmetry = recording["asymmetry"]
    yaw, pitch, _ = recording["pose"].T
    unilateral_offsets = _compute_unilateral_offsets(model, asymmetry, yaw)
    scores = model.apply_thresholds(linear_scores + unilateral_offsets).astype(np.float32)
    left_scores = model.apply_thresholds(linear_scores + asymmetry)
    right_scores = model.apply_thresholds(linear_scores - asymmetry)
    sides = np.stack([left_scores, right_scores], -1)

    is_region_withheld = (recording["withholding_scores"] > 0).any(1)
    is_au_withheld = is_region_withheld @ get_region_matrix(model.aus)
    scores[is_au_withheld] = np.nan
    sides[is_au_withheld] = np.nan
    sides[~is_pose_reliable(yaw, pitch)] = np.nan

    has_closed_eyes = (scores[:, np.equal(model.aus, EYES_CLOSED)] >= 0).any(1)
    is_gaze_withheld = has_closed_eyes | is_region_withheld[:, FACE_REGIONS.index("eyes")]
    gaze = np.where(is_gaze_withheld[:, None], np.nan, recording["gaze"])
    return recording.with_columns(scores=scores, sides=sides, gaze=gaze, baseline=has_baseline)


def _compute_unilateral_offsets(
    model: Model, asymmetry: FloatArray, yaw: FloatArray
) -> FloatArray | float:
    """Offsets that raise each sided AU from the mean of its two sides towards the stronger one."""
    if NETWORK not in model.layout:  # models that predate the network keep their results
        return 0
    tolerance = _ASYMMETRY_TOLERANCE * (1 + (yaw[:, None] / _TOLERANCE_DOUBLING_YAW) ** 2)
    is_sided = [au in SIDED_AUS for au in model.aus]
    return np.asarray(np.maximum(np.abs(asymmetry) - tolerance, 0) * is_sided)


@lru_cache(maxsize=64)
def _get_baseline_offsets(model: Model, baseline: Baseline | IntervalBaseline) -> FloatArray:
    return baseline.compute_offsets(model)
