"""Rebuilds the pretrained network and the default model, in about an hour on two cores.

    uv run --with torch --with onnx==1.17.0 python pretrained/build.py DATA FAIRFACE

README.md beside this file describes the directories. CK+ is never trained on: with --ckplus, the
final model is evaluated on it and stores the metrics.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from building.covers import create_covers
from building.data import FAIRFACE, list_training_images
from building.network import Network, export_network, predict_views, train_network
from building.teaching import Teacher
from building.views import create_views

from wsau_app.datasets.training import TrainingOptions, evaluate
from wsau_app.learning.model import MODEL_SUFFIX
from wsau_app.vision.networks import patch_network

OUTPUT_DIRECTORY = Path(__file__).parent
TRAINING_DATA = "FER2013 with the FER+ votes, the Face Research Lab London Set, and FairFace"
TEST_DATA = "CK+, first and peak frames of the six basic expressions, with no AU label trained on"
QUALITY_KEYS = ("mean_f1", "mean_auc", "aus_per_neutral_face", "rank_agreement", "aus")
STEPS_BY_ROUND = 3500, 17_000  # each round's network contributes to the next round's targets
WARPED_VIEWS_PER_IMAGE = np.array([0.6, 20, 1])  # for FER, London and FairFace
OCCLUSION_COUNT = 12_000


def load_or_compute[Result](path: Path, compute: Callable[[], Result]) -> Result:
    """Load the checkpoint at `path`, first saving the result of `compute` there if it is absent."""
    if not path.exists():
        partial_path = path.with_suffix(".part")
        torch.save(compute(), partial_path, pickle_protocol=4)
        partial_path.rename(path)
    result: Result = torch.load(path, weights_only=False)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description="Rebuild the shipped network and model.")
    parser.add_argument("data", type=Path)
    parser.add_argument("fairface", type=Path)
    parser.add_argument("--ckplus", type=Path)
    parser.add_argument(
        "--work", type=Path, default=OUTPUT_DIRECTORY.parent / "build" / "pretrained"
    )
    arguments = parser.parse_args()
    work_directory: Path = arguments.work
    work_directory.mkdir(parents=True, exist_ok=True)

    images = list_training_images(arguments.data, arguments.fairface, work_directory)
    views = load_or_compute(
        work_directory / "views.pt",
        partial(create_views, images.list_paths(), WARPED_VIEWS_PER_IMAGE[images.dataset_ids]),
    )
    covers = load_or_compute(
        work_directory / "covers.pt",
        partial(create_covers, OCCLUSION_COUNT, images.list_paths(FAIRFACE)),
    )
    teacher = Teacher(images, views)

    def train_round(step_count: int, initial_network: Network | None) -> Network:
        return train_network(teacher.create_training_targets(), covers, step_count, initial_network)

    network = None
    for index, step_count in enumerate(STEPS_BY_ROUND):
        checkpoint_path = work_directory / f"round{index}.pt"
        network = load_or_compute(checkpoint_path, partial(train_round, step_count, network))
        teacher.refit_model(*predict_views(network, views["patch"]))
    assert network is not None
    export_network(network, patch_network.MODEL_PATH)

    model = replace(teacher.model, training={**teacher.model.training, "data": TRAINING_DATA})
    if arguments.ckplus:
        report, _ = evaluate(arguments.ckplus, TrainingOptions(), model)
        metrics = {key: report[key] for key in QUALITY_KEYS}
        model = replace(model, quality={"data": TEST_DATA} | metrics)
    model.save(OUTPUT_DIRECTORY / f"default{MODEL_SUFFIX}")


if __name__ == "__main__":
    main()
