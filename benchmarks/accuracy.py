"""Measure the figures on CK+ in docs/accuracy.md.

uv run python benchmarks/accuracy.py CKPLUS
"""

import argparse
from pathlib import Path

import numpy as np
from evaluation_sets import COMMON_15_AUS

from wsau_app.core.arrays import FloatArray, IntArray
from wsau_app.datasets.loading import load_examples
from wsau_app.learning.config import TrainingConfig
from wsau_app.learning.evaluation import cross_validate, evaluate_model
from wsau_app.learning.examples import Examples
from wsau_app.learning.fitting import fit_model
from wsau_app.learning.knowledge import load_knowledge
from wsau_app.learning.metrics import EvaluationReport, measure_quality
from wsau_app.learning.model import Model, load_model
from wsau_app.vision.features.blocks import GRADIENTS, POINTS, POSE, Layout

PAPER_13_AUS = (1, 2, 4, 5, 6, 7, 9, 12, 17, 23, 24, 25, 27)
BASIC = load_knowledge()


def print_report(name: str, report: EvaluationReport) -> None:
    deviation = f" ± {report['mean_f1_sd']:.3f}" if report.get("mean_f1_sd") else ""
    false_alarms = report["aus_per_neutral_face"]
    print(
        f"{name:52}F1 {report['mean_f1']:.3f}{deviation:9} AUC {report['mean_auc']:.3f}",
        "" if false_alarms is None else f"  AUs per neutral face {false_alarms:.2f}",
        f"  withheld {report['withheld_share']:.1%}",
        flush=True,
    )


def measure_methods(ck: Examples, split_count: int = 10) -> None:
    for method in ("paper", "anatomy"):
        for alpha, name in ((0, "weak"), (0.5, "semi-supervised"), (1, "fully supervised")):
            config = TrainingConfig(method, BASIC, PAPER_13_AUS, alpha)
            print_report(f"{method}, {name}", cross_validate(ck, config))
        configs = (TrainingConfig(method, BASIC, PAPER_13_AUS, seed=s) for s in range(split_count))
        f1_values = [cross_validate(ck, config)["mean_f1"] for config in configs]
        print(f"  weak, over {split_count} splits: {min(f1_values):.3f} to {max(f1_values):.3f}")


def measure_baselines(ck: Examples, model: Model, layout: Layout, name: str) -> None:
    """Score each peak from its sequence's first frame, and each first frame from another's."""
    peaks = ck[~ck.is_neutral]
    first_indices = np.flatnonzero(~ck.is_neutral) - 1  # listed just before its peak
    assert ck.is_neutral[first_indices].all()
    assert (ck.subjects[first_indices] == peaks.subjects).all()

    def score_from_baselines(examples: Examples, baseline_indices: IntArray) -> FloatArray:
        baselines = (ck.features[index].select_blocks(layout) for index in baseline_indices)
        offsets = np.array([model.compute_baseline_offsets(baseline) for baseline in baselines])
        return model.apply_thresholds(model.compute_linear_scores(examples.features) - offsets)

    columns = [model.aus.index(au) for au in COMMON_15_AUS]
    scores = score_from_baselines(peaks, first_indices)[:, columns]
    report = measure_quality(scores, COMMON_15_AUS, peaks, BASIC)
    print_report(f"default, first frame as {name}", report)
    neutral_indices = np.flatnonzero(ck.is_neutral)
    is_same_subject = ck.subjects[neutral_indices[1:]] == ck.subjects[neutral_indices[:-1]]
    later = ck[neutral_indices[1:][is_same_subject]]
    earlier_indices = neutral_indices[:-1][is_same_subject]
    before = (model.compute_scores(later.features) >= 0).sum(1).mean()
    after = (score_from_baselines(later, earlier_indices) >= 0).sum(1).mean()
    print(f"  AUs per neutral face, baseline from another sequence: {before:.2f} -> {after:.2f}")


def measure_few_images(ck: Examples, model: Model) -> None:
    """Train on twelve images an expression from half of the people, and test on the others."""
    is_training = np.isin(ck.subjects, np.unique(ck.subjects)[::2])
    training, test = ck[is_training], ck[~is_training]
    random = np.random.default_rng(0)
    by_expression = [
        random.permutation(np.flatnonzero(column))[:12]
        for column in training.expression_fractions.T
    ]
    print_report("default, on that half", evaluate_model(model, test, COMMON_15_AUS))
    for name, indices in (("", by_expression), (", no neutral", by_expression[:-1])):
        for origin, start_from in (("adapted", model), ("from nothing", None)):
            config = TrainingConfig("anatomy", BASIC, start_from=start_from)
            trained = fit_model(training[np.concatenate(indices)], config)
            report = evaluate_model(trained, test, COMMON_15_AUS)
            print_report(f"12 an expression{name}, {origin}", report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ckplus", type=Path)
    ck, _ = load_examples([parser.parse_args().ckplus], BASIC)
    for name in ("default", "paper"):
        print_report(f"{name}, 15 common AUs", evaluate_model(load_model(name), ck, COMMON_15_AUS))
    model = load_model()
    measure_baselines(ck, model, ck.features.layout, "baseline")
    measure_baselines(ck, model, Layout(POINTS, GRADIENTS, POSE), "format-1 baseline")
    measure_few_images(ck, model)
    measure_methods(ck)


if __name__ == "__main__":
    main()
