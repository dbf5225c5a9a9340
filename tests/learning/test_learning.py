"""The losses, both training methods, and the evaluation protocols."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.stats import mannwhitneyu

from tests.support.synthetic_examples import (
    AUS_BY_EXPRESSION,
    BASIC,
    DISPLACEMENTS_BY_AU,
    create_examples,
    create_features,
    get_present_aus,
)
from wsau_app import load_model
from wsau_app.cli.reports import format_evaluation_report
from wsau_app.core.landmarks import POINT_GROUPS
from wsau_app.learning import evaluation
from wsau_app.learning.comparison import compare_held_out
from wsau_app.learning.config import TrainingConfig
from wsau_app.learning.explanation import compute_contribution_map, compute_weight_map
from wsau_app.learning.fitting import fit_model
from wsau_app.learning.folds import assign_folds
from wsau_app.learning.metrics import compute_auc, compute_f1
from wsau_app.learning.model import compute_strengths
from wsau_app.learning.paper import build_ranking_pairs
from wsau_app.learning.rank_loss import compute_neutral_rank_loss, compute_pair_loss
from wsau_app.vision.features.blocks import GRADIENTS, POINTS

SEEDS = st.integers(0, 2**16)
SMALL_DATASET = create_examples(2)


def compute_numeric_gradient(compute_loss, scores, *arguments):
    def compute_total_loss(vector):
        losses, _ = compute_loss(vector.reshape(scores.shape), *arguments)
        return np.sum(losses)

    return approx_fprime(scores.ravel(), compute_total_loss, 1e-6).reshape(scores.shape)


@given(SEEDS, st.sampled_from([0, 0.3, 1]))
def test_the_pair_loss_matches_its_formula_and_finite_differences(seed, alpha):
    examples = SMALL_DATASET
    aus = (1, 2, 6, 12, 25)
    scores = np.random.default_rng(seed).normal(0, 2, (len(examples), len(aus)))
    groups = build_ranking_pairs(examples, TrainingConfig("paper", BASIC, alpha=alpha), aus)
    loss, gradient = compute_pair_loss(scores, groups)

    weak_losses = []
    full_losses = []
    for index in np.flatnonzero(~examples.is_neutral):
        pair_losses = 1 / (1 + np.exp(scores[index, :, None] - scores[index]))
        expression_index = examples.expression_fractions[index].argmax()
        weak_losses.append(pair_losses[BASIC.compute_ranking_mask(aus)[expression_index]].sum())
        labels = examples.select_au_labels(aus)[index]
        full_losses.append(pair_losses[np.outer(labels == 1, labels == 0)].sum())
    expected_loss = (1 - alpha) * np.mean(weak_losses) + alpha * np.mean(full_losses)
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    expected_gradient = compute_numeric_gradient(compute_pair_loss, scores, groups)
    assert gradient == pytest.approx(expected_gradient, abs=1e-5)


@given(SEEDS)
def test_the_neutral_rank_loss_gradient_matches_finite_differences(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(0, 5, (6, 3))
    probabilities, weights = rng.random((2, 6, 3))
    _, gradient = compute_neutral_rank_loss(scores, probabilities, weights)
    expected = compute_numeric_gradient(compute_neutral_rank_loss, scores, probabilities, weights)
    assert gradient == pytest.approx(expected, abs=1e-5)


@given(st.floats(-30, 30), st.floats(0.001, 5))
def test_strength_increases_with_the_score_and_crosses_0_5_at_the_threshold(score, increment):
    low, high = compute_strengths(np.array([score, score + increment]))
    assert 0 < low < high < 1
    assert (round(low, 4) >= 0.5) == (score >= 0)


def test_the_paper_method_generalizes_to_new_subjects_from_expression_labels():
    model = fit_model(create_examples(), TrainingConfig("paper", BASIC))
    assert evaluation.evaluate_model(model, create_examples(seed=1))["rank_agreement"] > 0.95
    assert not model.weights[:, POINTS.size :].any()
    assert get_present_aus(model, create_features([12, 25])) >= {12, 25}


@pytest.mark.parametrize("method", ["paper", "anatomy"])
def test_training_is_seeded_and_alpha_0_ignores_au_labels(method):
    def compute_model_hash(examples, **options):
        return fit_model(examples, TrainingConfig(method, BASIC, **options)).sha256

    examples = create_examples()
    mislabelled = replace(examples, au_labels=1 - examples.au_labels)
    reference_hash = compute_model_hash(examples)
    assert compute_model_hash(mislabelled) == reference_hash
    assert compute_model_hash(examples, seed=1) != reference_hash
    assert compute_model_hash(mislabelled, alpha=0.5) != reference_hash


def test_au_labels_override_the_knowledge():
    examples = create_examples(
        aus_by_expression={"happiness": (1,), "surprise": (12,), "neutral": ()}
    )
    model = fit_model(examples, TrainingConfig("anatomy", BASIC, (1, 12), alpha=1))
    assert get_present_aus(model, create_features([1])) == {1}
    assert get_present_aus(model, create_features([12])) == {12}
    assert get_present_aus(model, create_features([])) == set()


def test_the_anatomy_method_separates_aus_that_always_cooccur():
    model = fit_model(create_examples(), TrainingConfig("anatomy", BASIC))
    assert get_present_aus(model, create_features([])) == set()
    assert get_present_aus(model, create_features([12])) & set(DISPLACEMENTS_BY_AU) == {12}
    assert get_present_aus(model, create_features([1, 2])) & set(DISPLACEMENTS_BY_AU) == {1, 2}


def test_an_au_without_examples_is_omitted_unless_geometry_defines_it():
    examples = create_examples(aus_by_expression={"happiness": (12, 25), "neutral": ()})
    model = fit_model(examples, TrainingConfig("anatomy", BASIC))
    assert {12, 43} <= set(model.aus)
    assert not {1, 2, 4, 9, 15, 17} & set(model.aus)

    closed_eyes = create_features([])
    closed_eyes.get_block(POINTS).reshape(-1, 2)[[20, 21, 26, 27], 1] = 0.03
    assert get_present_aus(model, closed_eyes) == {43}

    bared_teeth = create_features([12, 25, 25])
    bared_teeth.get_block(POINTS).reshape(-1, 2)[[32, 33, 34, 35, 36, 43, 44, 45], 1] -= 0.06
    assert not get_present_aus(model, bared_teeth) & {26, 27}  # the jaw has not dropped


@pytest.mark.parametrize("aus_by_expression", [AUS_BY_EXPRESSION, {"happiness": (12, 25)}])
@pytest.mark.parametrize("subject_count", [1, 12])
def test_adapting_to_a_few_images_preserves_the_pretrained_model(aus_by_expression, subject_count):
    pretrained = load_model()
    training_set = create_examples(subject_count, aus_by_expression)
    adapted = fit_model(training_set, TrainingConfig("anatomy", BASIC, start_from=pretrained))
    assert adapted.aus == pretrained.aus

    test_set = create_examples(60, seed=2)
    is_present = adapted.compute_scores(test_set.features) >= 0
    was_present = pretrained.compute_scores(test_set.features) >= 0
    assert (is_present == was_present).mean() > 0.92
    assert is_present[test_set.is_neutral].sum(1).mean() <= 0.3


@pytest.mark.parametrize("name", ["default", "paper"])
def test_the_contribution_map_sums_to_the_score_above_neutral(name):
    model = load_model(name)
    face = SMALL_DATASET.features[0]
    neutral_face = model.neutral_statistics.predict_neutral_features(face)
    differences = model.compute_linear_scores(face) - model.compute_linear_scores(neutral_face)
    heatmap = compute_contribution_map(model, 12, face)
    total = heatmap.points.sum() + sum(map(np.sum, heatmap.cells.values()))
    assert total == pytest.approx(differences[model.aus.index(12)], abs=1e-3)


@pytest.mark.parametrize(("name", "has_cells"), [("default", True), ("paper", False)])
def test_the_weight_map_of_au25_peaks_at_the_lips(name, has_cells):
    heatmap = compute_weight_map(load_model(name), 25)
    assert heatmap.points.argmax() in POINT_GROUPS["lips"]
    assert bool(heatmap.cells) == has_cells


@given(st.lists(st.tuples(st.integers(-3, 3), st.booleans()), min_size=2))
def test_auc_is_the_mann_whitney_statistic(pairs):
    scores, truth = map(np.array, zip(*pairs, strict=True))
    if truth.all() or not truth.any():
        assert compute_auc(scores, truth) is None
    else:
        statistic = mannwhitneyu(scores[truth], scores[~truth]).statistic
        assert compute_auc(scores, truth) == pytest.approx(statistic / truth.sum() / (~truth).sum())


def test_f1_is_the_harmonic_mean_of_precision_and_recall():
    predicted = np.array([1, 1, 1, 0], bool)
    truth = np.array([1, 0, 0, 1], bool)
    assert compute_f1(predicted, truth) == pytest.approx(0.4)


@pytest.mark.parametrize("identified_by", ["subjects", "clips", "appearance"])
def test_no_person_is_in_two_folds(identified_by):
    examples = create_examples()
    person_ids = examples.subjects
    unknown = np.full(len(examples), "")
    examples = replace(
        examples,
        subjects=person_ids if identified_by == "subjects" else unknown,
        clips=person_ids if identified_by == "clips" else unknown,
    )
    if identified_by == "appearance":  # make the synthetic people differ as much as real ones
        appearances = np.random.default_rng(0).random((15, 864))
        examples.features.get_block(GRADIENTS)[:] = appearances.repeat(3, axis=0)
    fold_ids = assign_folds(examples, 5, seed=3)
    assert np.bincount(fold_ids).tolist() == [9] * 5
    assert len(set(zip(person_ids, fold_ids, strict=True))) == 15
    text = format_evaluation_report(
        evaluation.cross_validate(examples, TrainingConfig("paper", BASIC))
    )
    assert ("NOT subject-independent" in text) == (identified_by != "subjects")


def test_cross_validation_does_not_train_on_the_test_fold():
    """Random labels can be memorized but not predicted."""
    examples = create_examples(40)
    random_labels = np.random.default_rng(0).integers(0, 2, examples.au_labels.shape)
    examples = replace(examples, au_labels=random_labels.astype(np.float32))
    config = TrainingConfig("anatomy", BASIC, (1, 12), alpha=1)
    training_auc = evaluation.evaluate_model(fit_model(examples, config), examples)["mean_auc"]
    held_out_auc = evaluation.cross_validate(examples, config)["mean_auc"]
    assert held_out_auc < 0.6
    assert held_out_auc < training_auc - 0.08


def test_the_semi_supervised_protocol_repeats_with_half_the_au_labels(monkeypatch):
    labelled_fractions = []

    def record_and_fit(examples, *arguments):
        labelled_fractions.append(examples.has_au_labels.mean())
        return fit_model(examples, *arguments)

    monkeypatch.setattr(evaluation, "fit_model", record_and_fit)
    config = TrainingConfig("paper", BASIC, alpha=0.5)
    report = evaluation.cross_validate(create_examples(), config, folds=5, repeats=2)
    assert labelled_fractions == [0.5] * 10
    assert report["repeats"] == 2
    assert list(report["aus"]) == ["AU01", "AU02", "AU12", "AU25"]
    assert report["mean_f1_sd"] is not None


def test_a_comparison_reports_only_significant_differences():
    examples = create_examples()
    config = TrainingConfig("anatomy", BASIC)
    equivalent = fit_model(create_examples(seed=1).drop_au_labels(), config)
    comparison = compare_held_out(examples, config, equivalent)
    assert comparison.improved_metrics == []
    assert comparison.regressed_metrics == []

    oversensitive = replace(equivalent, bias=equivalent.bias + 1.5 * equivalent.scales)
    comparison = compare_held_out(examples, config, oversensitive)
    assert "aus_per_neutral_face" in comparison.improved_metrics
    assert comparison.regressed_metrics == []
