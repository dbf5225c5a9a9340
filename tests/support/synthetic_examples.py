"""Synthetic examples: neutral features whose points are displaced for each expression."""

from types import SimpleNamespace

import numpy as np

from wsau_app import load_model
from wsau_app.learning.examples import Examples
from wsau_app.learning.knowledge import load_knowledge
from wsau_app.media.sources import Source
from wsau_app.recording.recording import Provenance, Recording
from wsau_app.vision.features.blocks import ALL_BLOCKS, POINTS, Features

BASIC = load_knowledge()
NEUTRAL_STATISTICS = load_model().neutral_statistics
# AU: the points that it moves, and by how much (x outwards, y down).
DISPLACEMENTS_BY_AU = {
    1: ([3, 4, 5, 6], 0, -0.1),
    2: ([0, 1, 2, 7, 8, 9], 0, -0.1),
    12: ([31, 37], 0.09, -0.1),
    25: ([38, 39, 40, 41, 42, 46, 47, 48], 0, 0.07),
}
AUS_BY_EXPRESSION = {"happiness": (12, 25), "surprise": (1, 2, 25), "neutral": ()}


def create_features(aus, person=None):
    statistics = NEUTRAL_STATISTICS
    features = statistics.mean + (0 if person is None else 0.5 * person @ statistics.variation)
    points = features[statistics.layout[POINTS]].reshape(-1, 2)
    for moved, dx, dy in map(DISPLACEMENTS_BY_AU.get, aus):
        points[moved, 0] += dx * np.sign(points[moved, 0])
        points[moved, 1] += dy
    return Features(statistics.layout, features.astype(np.float32))


def create_examples(people=15, aus_by_expression=AUS_BY_EXPRESSION, seed=0):
    persons = np.random.default_rng(seed).normal(size=(people, len(NEUTRAL_STATISTICS.variation)))
    rows = [
        (f"s{n}", name, person) for n, person in enumerate(persons) for name in aus_by_expression
    ]
    return Examples(
        features=Features(
            ALL_BLOCKS,
            np.array(
                [
                    create_features(aus_by_expression[name], person).values
                    for _, name, person in rows
                ]
            ),
        ),
        expressions=BASIC.labels,
        expression_fractions=np.array(
            [[label == name for label in BASIC.labels] for _, name, _ in rows], "f4"
        ),
        labelled_aus=tuple(DISPLACEMENTS_BY_AU),
        au_labels=np.array(
            [[au in aus_by_expression[name] for au in DISPLACEMENTS_BY_AU] for _, name, _ in rows],
            "f4",
        ),
        subjects=np.array([subject for subject, *_ in rows]),
        clips=np.full(len(rows), ""),
        weights=np.ones(len(rows)),
        occluded_regions=np.zeros((len(rows), 3), bool),
    )


def get_present_aus(model, features):
    return {
        au
        for au, score in zip(model.aus, model.compute_scores(features), strict=True)
        if score >= 0
    }


def create_scored_recording(pattern, au=12, times=None):
    """One letter a frame, at 30 frames/s by default: . absent, x present, X strongly, ? withheld.

    A space is a frame with no face.
    """
    values = {"x": 0.5, "X": 1, ".": -1}
    columns = {
        "frame": np.arange(len(pattern)),
        "time_s": np.arange(len(pattern)) / 30 if times is None else np.array(times, float),
        "face_id": np.array([-1 if letter == " " else 0 for letter in pattern]),
        "scores": np.array([[values.get(letter, np.nan)] for letter in pattern], np.float32),
    }
    columns["sides"] = np.repeat(columns["scores"][..., None], 2, -1)
    columns["speaking"] = np.zeros(len(pattern), np.float32)
    return Recording(columns, Provenance(Source("synthetic"), SimpleNamespace(aus=(au,))))
