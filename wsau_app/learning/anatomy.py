"""The default method: rank each AU against neutral, with a prior for its own face region."""

import numpy as np

from wsau_app.core.arrays import BoolArray, FloatArray
from wsau_app.core.errors import WsauError
from wsau_app.core.facs import format_au
from wsau_app.core.progress import ProgressCallback, ignore_progress
from wsau_app.learning.config import TrainingConfig
from wsau_app.learning.cues import load_anatomy, symmetrize_points
from wsau_app.learning.examples import Examples
from wsau_app.learning.model import Model, load_model
from wsau_app.learning.neutral_statistics import NeutralStatistics
from wsau_app.learning.solver import minimize_neutral_rank_loss
from wsau_app.learning.targets import AuTargets, create_targets
from wsau_app.vision.features.blocks import NETWORK, POINTS, POSE, Features, Layout

_RIDGE = 0.55  # divided by the square root of the face count
_ADAPTATION_RIDGE = 16.0  # divided by the face count
_POINT_PRIOR_SCALE = 1.0
_MEASURE_PRIOR_SCALE = 1.0
_NETWORK_PRIOR_SCALE = 0.5
_DEFAULT_THRESHOLD = -0.85  # log-odds; about the value that large training sets give
_MIN_FALLBACK_THRESHOLD = -1.3
_RECALL_WEIGHT = 2.0
_FALSE_POSITIVE_COST = 0.63
_SYNTHETIC_WEIGHT = 75  # the total weight of the synthetic faces, in real faces
_SYNTHETIC_STD = 0.8
_SYNTHETIC_SHIFT_FRACTION = 0.65

# The keys are part of the model file format.
_SAVED_SETTINGS = {
    "ridge": _RIDGE,
    "adapting_ridge": _ADAPTATION_RIDGE,
    "point_prior": _POINT_PRIOR_SCALE,
    "measure_prior": _MEASURE_PRIOR_SCALE,
    "network_prior": _NETWORK_PRIOR_SCALE,
    "usual_threshold": _DEFAULT_THRESHOLD,
    "lowest_threshold": _MIN_FALLBACK_THRESHOLD,
    "recall_weight": _RECALL_WEIGHT,
    "false_alarm_cost": _FALSE_POSITIVE_COST,
    "imagined_worth": _SYNTHETIC_WEIGHT,
    "imagined_spread": _SYNTHETIC_STD,
    "drift": _SYNTHETIC_SHIFT_FRACTION,
}

_MIN_POSITIVE_FACES = 2
_MIN_POPULATION_FACES = 2000  # neutral faces needed for statistics without the pretrained model
_SYNTHETIC_FACE_COUNT = 400
_OBJECTIVE_TOLERANCE = 0.01


def train_anatomy(
    examples: Examples,
    config: TrainingConfig,
    progress: ProgressCallback = ignore_progress,
    targets: AuTargets | None = None,
) -> Model:
    """Train a model. `targets`, if given, replace those derived from the labels of `examples`."""
    anatomy = load_anatomy()
    base_model = config.start_from
    layout = config.layout
    point_columns = layout[POINTS]
    face_count = len(examples)

    neutral_faces = examples.features[examples.is_neutral & ~examples.occluded_regions.any(1)]
    neutral_count = len(neutral_faces)
    if neutral_count >= _MIN_POPULATION_FACES:
        pretrained_statistics = None
        full_statistics = NeutralStatistics.from_population(neutral_faces)
    else:
        pretrained_statistics = load_model("default").neutral_statistics
        full_statistics = pretrained_statistics.recenter_mean(neutral_faces)
    statistics = full_statistics.select_blocks(layout)
    deviations = statistics.compute_deviations(examples.features).values

    aus = config.aus or (base_model.aus if base_model else _select_default_aus(examples, config))
    if targets is None:
        # The base model detects more than the geometric cues do, so it contributes to the targets.
        base_log_odds: FloatArray | float = 0
        if base_model:
            au_indices = [base_model.aus.index(au) for au in aus]
            base_log_odds = compute_log_odds(base_model, examples.features)[:, au_indices]
        targets = create_targets(examples, config, aus, deviations[:, point_columns], base_log_odds)
    positive_counts = ((targets.probabilities > 0.5) & (targets.weights > 0)).sum(0)
    is_trained = positive_counts >= _MIN_POSITIVE_FACES
    if not base_model and not is_trained.any():
        raise WsauError(
            f"no AU is present in at least {_MIN_POSITIVE_FACES} of the {face_count} faces; "
            "add more images"
        )

    weights, bias = config.get_initial_weights(aus)
    initial_scores = examples.features.select_values(layout) @ weights.T + bias
    is_neutral = examples.is_neutral
    if pretrained_statistics:
        synthetic = _sample_neutral_deviations(
            pretrained_statistics.select_blocks(layout),
            statistics,
            deviations,
            neutral_count,
            config.seed,
        )
        synthetic_fraction = _SYNTHETIC_WEIGHT / (_SYNTHETIC_WEIGHT + face_count)
        targets = _append_neutral_targets(targets, len(synthetic), synthetic_fraction)
        is_neutral = np.append(is_neutral, np.ones(len(synthetic), bool))
        synthetic_scores = (statistics.mean + synthetic) @ weights.T + bias
        initial_scores = np.vstack([initial_scores, synthetic_scores])
        deviations = np.vstack([deviations, synthetic])

    design = _build_design_matrix(deviations, layout)
    del deviations
    ridge = _RIDGE / face_count**0.5
    if base_model:
        # Only neutral faces constrain how an update changes the scores of a neutral face.
        ridge += _ADAPTATION_RIDGE / min(face_count, 10 + 6 * neutral_count)
        thresholds = _get_threshold_log_odds(base_model, aus)
        initial_scores += thresholds  # converts the base model's thresholded scores to log-odds
    coefficients, intercepts = minimize_neutral_rank_loss(
        design,
        initial_scores,
        targets,
        _compute_prior_scales(aus, layout),
        ridge,
        penalize_bias=bool(base_model),
        progress=progress,
    )
    if not base_model:
        # A small training set is overfitted, so its optimal thresholds do not generalize. Shrink
        # them towards a fallback, which is higher when there are fewer neutral faces.
        optimal = _find_optimal_thresholds(design @ coefficients + intercepts, targets, is_neutral)
        fallback = _MIN_FALLBACK_THRESHOLD * neutral_count / (neutral_count + 25)
        confidence = face_count / (face_count + 200)
        thresholds = confidence * optimal + (1 - confidence) * fallback
        intercepts -= thresholds

    weight_updates = _convert_to_feature_weights(coefficients, statistics)
    weights[is_trained] += weight_updates[is_trained]
    bias[is_trained] += (intercepts - weight_updates @ statistics.mean)[is_trained]
    is_scored = is_trained | bool(base_model)
    for au_index, au in enumerate(aus):
        geometric = anatomy.compute_geometric_weights(au, statistics.mean[point_columns])
        if geometric and not is_scored[au_index]:
            weights[au_index, point_columns], bias[au_index] = geometric
            is_scored[au_index] = True
    scored_aus = tuple(au for au, keep in zip(aus, is_scored, strict=True) if keep)

    if base_model:
        full_statistics = base_model.neutral_statistics
        suppression_pairs = base_model.suppression_pairs
    else:
        suppression_pairs = anatomy.list_suppression_pairs(scored_aus)
    scales = np.maximum(-(weights @ full_statistics.select_blocks(layout).mean + bias), 1)
    settings = _SAVED_SETTINGS | {
        "anatomy_sha256": anatomy.sha256,
        "threshold_odds": dict(zip(map(format_au, aus), thresholds.round(3).tolist(), strict=True)),
        "gives_way": suppression_pairs,
    }
    return Model(
        method="anatomy",
        aus=scored_aus,
        knowledge=config.knowledge,
        layout=layout,
        weights=weights[is_scored],
        bias=bias[is_scored],
        scales=scales[is_scored],
        neutral_statistics=full_statistics,
        settings=settings,
    )


def compute_log_odds(model: Model, features: Features) -> FloatArray:
    """Face x AU: the fitted log-odds, before the model's thresholds and scales are applied."""
    thresholds = _get_threshold_log_odds(model, model.aus)
    return model.compute_linear_scores(features) * model.scales + thresholds


def _get_threshold_log_odds(model: Model, aus: tuple[int, ...]) -> FloatArray:
    saved = model.settings.get("threshold_odds", {})
    return np.array([saved.get(format_au(au), _DEFAULT_THRESHOLD) for au in aus], np.float32)


def _select_default_aus(examples: Examples, config: TrainingConfig) -> tuple[int, ...]:
    """The AUs that are in `anatomy.toml`, probable in some expression, or labelled as present."""
    probable_aus = {
        au
        for intervals in config.knowledge.expressions.values()
        for au, (low, high) in intervals.items()
        if low + high > 1
    }
    return tuple(sorted({*load_anatomy().entries, *probable_aus, *examples.positive_aus}))


def _sample_neutral_deviations(
    pretrained_statistics: NeutralStatistics,
    statistics: NeutralStatistics,
    deviations: FloatArray,
    neutral_count: int,
    seed: int,
) -> FloatArray:
    """Synthetic neutral faces from `pretrained_statistics`, as deviations from `statistics`.

    They supply what a small training set lacks: other people's neutral faces, with no AU present.
    """
    rng = np.random.default_rng(seed)
    variation = pretrained_statistics.variation
    coefficients = rng.normal(size=(_SYNTHETIC_FACE_COUNT, len(variation)))
    synthetic = (_SYNTHETIC_STD * coefficients @ variation).astype(np.float32)
    # Half are centered on the pretrained mean, and half on the training set's neutral mean. Without
    # neutral faces, approximate that mean by a shift towards the least expressive faces.
    synthetic[::2] += pretrained_statistics.mean - statistics.mean
    if not neutral_count:
        measures = deviations[:, statistics.layout[POINTS]] @ load_anatomy().measures.T
        magnitudes = np.linalg.norm(measures, axis=1)
        least_expressive = np.argsort(magnitudes)[: len(magnitudes) // 3 + 1]
        face_indices = rng.choice(least_expressive, _SYNTHETIC_FACE_COUNT // 2)
        synthetic[1::2] += _SYNTHETIC_SHIFT_FRACTION * deviations[face_indices]
    return np.asarray(synthetic)


def _append_neutral_targets(
    targets: AuTargets, face_count: int, weight_fraction: float
) -> AuTargets:
    """Add `face_count` faces with no AU present, which take `weight_fraction` of the weight."""
    ones = np.ones((face_count, targets.probabilities.shape[1]), np.float32)
    probabilities = np.vstack([targets.probabilities, np.zeros_like(ones)])
    neutral_weights = weight_fraction / face_count * ones
    weights = np.vstack([(1 - weight_fraction) * targets.weights, neutral_weights])
    return AuTargets(probabilities, weights)


def _build_design_matrix(deviations: FloatArray, layout: Layout) -> FloatArray:
    """Columns: the anatomical measures, the points, the appearance. Scales `deviations` in place.

    Each column is in units of its typical scale. Those scales are constants, because standard
    deviations estimated from one person's images do not apply to other faces.
    """
    measures = deviations[:, layout[POINTS]] @ load_anatomy().measures.T
    deviations /= layout.typical_scale
    return np.hstack([measures, deviations[:, : layout[POSE].start]])


def _convert_to_feature_weights(
    coefficients: FloatArray, statistics: NeutralStatistics
) -> FloatArray:
    """Design column x AU to AU x feature. The design matrix is linear in the features."""
    measures = load_anatomy().measures
    layout = statistics.layout
    weights = np.zeros((coefficients.shape[1], layout.size), np.float32)
    weights[:, : layout[POSE].start] = coefficients[len(measures) :].T
    weights /= layout.typical_scale
    weights[:, layout[POINTS]] += coefficients[: len(measures)].T @ measures
    weights[:, layout[POINTS]] = symmetrize_points(weights[:, layout[POINTS]])
    weights[:, layout[POSE]] = -weights @ statistics.pose.T
    return weights


def _compute_prior_scales(aus: tuple[int, ...], layout: Layout) -> FloatArray:
    """Design column x AU: the scale of each coefficient's prior. A larger one is penalized less."""
    anatomy = load_anatomy()
    positions = np.vstack([block.positions for block in layout if block != POSE])
    columns = []
    for au in aus:
        feature_scales = anatomy.compute_spatial_prior(au, positions)
        feature_scales[layout[POINTS]] *= _POINT_PRIOR_SCALE
        if NETWORK in layout:
            feature_scales[layout[NETWORK]] *= _NETWORK_PRIOR_SCALE
        measure_scales = _MEASURE_PRIOR_SCALE * anatomy.get_measure_mask(au)
        columns.append(np.concatenate([measure_scales, feature_scales]))
    return np.column_stack(columns).astype(np.float32)


def _find_optimal_thresholds(
    scores: FloatArray, targets: AuTargets, is_neutral: BoolArray
) -> FloatArray:
    """For each AU, maximize the F-score minus a cost for false positives on neutral faces."""
    order = np.argsort(-scores, axis=0)
    sorted_scores = np.take_along_axis(scores, order, 0)
    probabilities = np.take_along_axis(targets.probabilities, order, 0)
    weights = np.take_along_axis(targets.weights, order, 0)

    predicted_positives = np.cumsum(weights, 0)
    true_positives = np.cumsum(weights * probabilities, 0)
    false_positives = np.cumsum(weights * (1 - probabilities) * is_neutral[order], 0)
    denominator = predicted_positives + _RECALL_WEIGHT * true_positives[-1] + 1e-12
    f_score = (1 + _RECALL_WEIGHT) * true_positives / denominator
    objective = f_score - _FALSE_POSITIVE_COST * false_positives / (false_positives[-1] + 1e-12)

    # The objective is flat near its maximum, so the midpoint of that range varies less than argmax.
    candidates = (sorted_scores[:-1] + sorted_scores[1:]) / 2
    is_near_optimal = objective[:-1] > objective[:-1].max(0) - _OBJECTIVE_TOLERANCE
    lowest = candidates.min(0, where=is_near_optimal, initial=np.inf)
    highest = candidates.max(0, where=is_near_optimal, initial=-np.inf)
    return np.asarray(np.mean([lowest, highest], 0))
