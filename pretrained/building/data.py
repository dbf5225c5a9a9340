"""Lists the images of the three datasets that the pretrained models are trained on."""

import csv
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wsau_app.core.arrays import IntArray
from wsau_app.datasets.listing import list_samples
from wsau_app.datasets.loading import build_examples
from wsau_app.datasets.sample import Sample, create_votes
from wsau_app.learning.examples import Examples
from wsau_app.learning.knowledge import load_knowledge
from wsau_app.vision.features.blocks import Features

BASIC_KNOWLEDGE = load_knowledge()
FER, LONDON, FAIRFACE = range(3)


@dataclass
class TrainingImages:
    samples: list[Sample]
    dataset_ids: IntArray
    """FER, LONDON or FAIRFACE for each image."""
    demographics: NDArray[np.str_]
    """Image x (age, gender, race), as FairFace labels them; empty for the other datasets."""

    def list_paths(self, dataset_id: int | None = None) -> list[Path]:
        return [
            sample.path
            for sample, sample_dataset_id in zip(self.samples, self.dataset_ids, strict=True)
            if dataset_id is None or sample_dataset_id == dataset_id
        ]

    def create_examples(self, image_indices: IntArray, features: Features) -> Examples:
        """London is small, so its faces get a higher weight, as they do in `wsau train`."""
        dataset_sizes = np.bincount(self.dataset_ids)
        london_weight = np.sqrt(dataset_sizes[FER] / dataset_sizes[LONDON])
        weights = np.where(self.dataset_ids[image_indices] == LONDON, london_weight, 1)
        samples = [self.samples[index] for index in image_indices]
        return build_examples(samples, features, BASIC_KNOWLEDGE, weights)


def list_training_images(
    data_directory: Path, fairface_directory: Path, work_directory: Path
) -> TrainingImages:
    votes_path = work_directory / "fer2013plus" / "votes.csv"
    if not votes_path.exists():
        with tarfile.open(data_directory / "fer2013plus.tar.xz") as archive:
            archive.extractall(work_directory, filter="data")
    fer = [
        sample if sample.expression in BASIC_KNOWLEDGE.labels else Sample(sample.path)
        for sample in list_samples(votes_path, BASIC_KNOWLEDGE.labels)
    ]
    london = [
        Sample(path, create_votes(path.parent.name), path.stem)
        for path in sorted((data_directory / "london").glob("*/*"))
    ]
    with (fairface_directory / "labels.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    fairface = [Sample(fairface_directory / row["path"]) for row in rows]
    demographics = [("", "", "")] * (len(fer) + len(london))
    demographics += [(row["age"], row["gender"], row["race"]) for row in rows]
    return TrainingImages(
        samples=[*fer, *london, *fairface],
        dataset_ids=np.repeat([FER, LONDON, FAIRFACE], [len(fer), len(london), len(fairface)]),
        demographics=np.array(demographics),
    )
