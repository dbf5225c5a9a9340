"""Loading training data as `Examples`, and recording why each unused image was excluded."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from wsau_app.core.arrays import BoolArray, FloatArray
from wsau_app.core.errors import UsageError, WsauError
from wsau_app.core.facs import FACE_REGIONS
from wsau_app.core.progress import ProgressCallback, ignore_progress
from wsau_app.datasets.databases import list_database_samples, read_landmarks
from wsau_app.datasets.extraction import ExtractionResult, extract_features
from wsau_app.datasets.listing import list_samples
from wsau_app.datasets.sample import Sample
from wsau_app.learning.examples import Examples
from wsau_app.learning.knowledge import Knowledge
from wsau_app.vision.features.blocks import POINTS, Features
from wsau_app.vision.geometry import normalize_2d_points

_VOTE_EXPONENT = 1.5  # favours the majority, because a single dissenting vote is usually an error


@dataclass
class LeftOut:
    """The images that were not used, by cause. `lines()` returns the messages about them."""

    unreadable: list[str] = field(default_factory=list)
    no_face: list[Path] = field(default_factory=list)
    several_faces: list[Path] = field(default_factory=list)
    occluded_faces: list[str] = field(default_factory=list)
    contradictory: list[Path] = field(default_factory=list)
    unused_columns: list[str] = field(default_factory=list)
    """Messages about table columns that resemble labels but are not used as labels."""
    unknown_labels: Counter[str] = field(default_factory=Counter)
    """Image counts by label; the empty label counts unlabelled images."""

    def merge(self, other: LeftOut) -> LeftOut:
        return LeftOut(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def format_lines(self) -> list[str]:
        lines = list(self.unreadable)
        lines += (f"{path}: no face found" for path in self.no_face)
        lines += (
            f"{path}: several faces; crop it to the one it labels" for path in self.several_faces
        )
        lines += self.occluded_faces
        lines += self.unused_columns
        lines += (f"{path}: contradictory labels for one picture" for path in self.contradictory)
        for label, count in sorted(self.unknown_labels.items()):
            if label:
                cause = f"labelled '{label}', which the knowledge has no row for"
            else:
                cause = "with no label"
            lines.append(f"{count} picture(s) {cause}")
        return lines


def load_examples(
    data: Sequence[Path],
    knowledge: Knowledge,
    database_landmarks: bool = False,
    progress: ProgressCallback = ignore_progress,
    read_aus: bool = True,
    table_path: Path | None = None,
) -> tuple[Examples, LeftOut]:
    """`table_path` is a label table that is stored outside the directory that it labels."""
    left_out = LeftOut()
    samples_by_path = {}
    for path in data:
        if database_landmarks:
            samples_by_path[path] = _list_landmark_samples(path)
        else:
            samples_by_path[path] = list_samples(
                path, knowledge.labels, read_aus, table_path, left_out.unused_columns.append
            )
    datasets = [
        _select_labelled_samples(samples, knowledge, left_out)
        for samples in samples_by_path.values()
    ]
    samples = [sample for dataset in datasets for sample in dataset]
    # Upweight a small dataset that is combined with a large one, because it adds variety.
    sizes = np.array([len(dataset) for dataset in datasets])
    weights = np.sqrt(sizes.max() / np.repeat(sizes, sizes))

    if database_landmarks:
        extraction = _read_landmark_features(samples)
    else:
        extraction = extract_features([sample.path for sample in samples], progress)
    usable_samples = _select_usable_samples(samples, extraction, left_out)
    if not usable_samples:
        causes = left_out.format_lines()
        details = "".join(f"\n  {line}" for line in causes[:5] + causes[5:][-5:])
        raise WsauError(
            f"{', '.join(map(str, samples_by_path))}: no usable images; expected faces labelled "
            f"{', '.join(knowledge.labels)}, in subdirectories with those names or in a label table"
            f"{details}"
        )
    indices = list(usable_samples)
    examples = build_examples(
        list(usable_samples.values()),
        extraction.features[indices],
        knowledge,
        weights[indices],
        extraction.withholding_flags[indices].any(1),
    )
    return examples, left_out


def build_examples(
    samples: list[Sample],
    features: Features,
    knowledge: Knowledge,
    weights: FloatArray,
    occluded_regions: BoolArray | None = None,
) -> Examples:
    labels = knowledge.labels
    votes = np.array([[sample.votes.get(label, 0.0) for label in labels] for sample in samples])
    votes **= _VOTE_EXPONENT
    fractions = votes / np.maximum(votes.sum(1, keepdims=True), 1e-12)
    aus = tuple(sorted({au for sample in samples for au in sample.aus}))
    au_labels = [[sample.aus.get(au, np.nan) for au in aus] for sample in samples]
    if occluded_regions is None:
        occluded_regions = np.zeros((len(samples), len(FACE_REGIONS)), bool)
    return Examples(
        features=features,
        expressions=labels,
        expression_fractions=fractions.astype(np.float32),
        labelled_aus=aus,
        au_labels=np.array(au_labels, np.float32),
        subjects=np.array([sample.subject.casefold() for sample in samples], str),
        clips=np.array([sample.clip for sample in samples], str),
        weights=weights,
        occluded_regions=occluded_regions,
    )


def _select_labelled_samples(
    samples: list[Sample], knowledge: Knowledge, left_out: LeftOut
) -> list[Sample]:
    """The `samples` with a known expression or only AU labels. `left_out` counts the others."""
    labelled = []
    for sample in samples:
        if sample.expression in knowledge.labels or (sample.aus and not sample.votes):
            labelled.append(sample)
        else:
            left_out.unknown_labels[sample.expression] += 1
    return labelled


def _select_usable_samples(
    samples: list[Sample], extraction: ExtractionResult, left_out: LeftOut
) -> dict[int, Sample]:
    """The `samples` with one readable face, by index. `left_out` records the others.

    Copies of an image are merged, or excluded if their labels conflict.
    """
    indices_by_hash: dict[bytes, list[int]] = defaultdict(list)
    for index, sample in enumerate(samples):
        if index in extraction.errors:
            left_out.unreadable.append(extraction.errors[index])
        elif reasons := extraction.describe_withholding(index):
            left_out.occluded_faces.append(f"{sample.path}: the face cannot be read ({reasons})")
        elif extraction.face_counts[index] == 0:
            left_out.no_face.append(sample.path)
        elif extraction.face_counts[index] > 1:
            left_out.several_faces.append(sample.path)
        else:
            indices_by_hash[extraction.content_hashes[index]].append(index)
    usable_samples = {}
    for indices in indices_by_hash.values():
        copies = [samples[index] for index in indices]
        expressions = {sample.expression for sample in copies} - {""}
        au_label_pairs = {pair for sample in copies for pair in sample.aus.items()}
        au_labels = dict(au_label_pairs)
        if len(expressions) > 1 or len(au_labels) < len(au_label_pairs):
            left_out.contradictory += dict.fromkeys(sample.path for sample in copies)
        else:
            labelled_copy = max(copies, key=lambda sample: bool(sample.votes))
            usable_samples[indices[0]] = replace(labelled_copy, aus=au_labels)
    return usable_samples


def _list_landmark_samples(directory: Path) -> list[Sample]:
    samples = list_database_samples(directory)
    if samples is None:
        raise UsageError(f"{directory}: database landmarks need a CK+ or UNBC-McMaster directory")
    return samples


def _read_landmark_features(samples: list[Sample]) -> ExtractionResult:
    extraction = replace(
        ExtractionResult.create_empty(len(samples)),
        face_counts=[1] * len(samples),
        content_hashes=[bytes(sample.path) for sample in samples],  # the images are not read
    )
    for index, sample in enumerate(samples):
        try:
            points = read_landmarks(sample.landmarks_path or sample.path)
            extraction.features.get_block(POINTS)[index] = normalize_2d_points(points).ravel()
        except WsauError as error:
            extraction.errors[index] = str(error)
    return extraction
