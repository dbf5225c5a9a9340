"""Splitting examples into folds without leakage between the training and test sets."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wsau_app.core.arrays import IntArray
from wsau_app.core.errors import WsauError
from wsau_app.learning.examples import Examples
from wsau_app.vision.features.blocks import GRADIENTS

# The appearance of frames of one held expression correlates above this, of different people below.
_NEAR_DUPLICATE_CORRELATION = 0.92
_FACES_PER_BATCH = 128


def is_subject_independent(examples: Examples) -> bool:
    return bool((examples.subjects != "").all())


def assign_folds(examples: Examples, fold_count: int, seed: int) -> IntArray:
    """A fold ID for each face. A subject, a clip or a set of near-duplicates is never split."""
    groups = find_inseparable_groups(examples)
    group_sizes = np.bincount(groups)
    group_count = len(group_sizes)
    if group_count < fold_count:
        has_subjects = is_subject_independent(examples)
        unit = "subject(s)" if has_subjects else "independent image(s) or clip(s)"
        raise WsauError(
            f"{fold_count} folds need at least {fold_count} groups, "
            f"but the data has {group_count} {unit}"
        )
    # Group x (each expression, then all faces): the group's fraction of that column's total.
    face_counts = np.column_stack([examples.expression_fractions, np.ones(len(examples))])
    group_fractions = np.zeros((group_count, face_counts.shape[1]))
    np.add.at(group_fractions, groups, face_counts)
    group_fractions /= np.maximum(group_fractions.sum(0), 1)

    # Stratify greedily: largest group first, each to the fold with the least of its expressions.
    shuffled_groups = np.random.default_rng(seed).permutation(group_count)
    fold_fractions = np.zeros((fold_count, face_counts.shape[1]))
    fold_by_group = np.zeros(group_count, int)
    for group in shuffled_groups[np.argsort(-group_sizes[shuffled_groups], kind="stable")]:
        fold = np.argmin(fold_fractions @ group_fractions[group])
        fold_by_group[group] = fold
        fold_fractions[fold] += group_fractions[group]
    return fold_by_group[groups]


def find_inseparable_groups(examples: Examples) -> IntArray:
    """A group ID for each face. IDs are consecutive and start at 0."""
    face_count = len(examples)
    groups = np.arange(face_count)
    for sources, targets in _iter_edge_batches(examples):
        edges = groups[sources], groups[targets]
        graph = coo_array((np.ones(len(sources), bool), edges), (face_count, face_count))
        groups = connected_components(graph, directed=False)[1][groups]
    return np.asarray(np.unique(groups, return_inverse=True)[1])


def _iter_edge_batches(examples: Examples) -> Iterator[tuple[IntArray, IntArray]]:
    """Index pairs of faces that must stay in one fold, in batches to bound memory use."""
    for names in (examples.subjects, examples.clips):
        _, first_faces, name_indices = np.unique(names, return_index=True, return_inverse=True)
        named_faces = np.flatnonzero(names != "")
        yield named_faces, first_faces[name_indices[named_faces]]
    if is_subject_independent(examples):
        return
    gradients = examples.features.get_block(GRADIENTS)
    gradients = gradients - gradients.mean(1, keepdims=True)
    gradients /= np.linalg.norm(gradients, axis=1, keepdims=True) + 1e-9
    for start in range(0, len(gradients), _FACES_PER_BATCH):
        batch = gradients[start : start + _FACES_PER_BATCH]
        rows, columns = np.nonzero(batch @ gradients[start:].T > _NEAR_DUPLICATE_CORRELATION)
        yield start + rows, start + columns
