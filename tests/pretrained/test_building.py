"""The steps of `pretrained/build.py` that do not need PyTorch, on a few rendered faces."""

import tarfile
from dataclasses import replace

import numpy as np
import pytest
from building import teaching
from building.covers import create_covers
from building.data import BASIC_KNOWLEDGE, FAIRFACE, FER, LONDON, list_training_images
from building.views import (
    HANDCRAFTED_LAYOUT,
    INVERTED,
    ORIGINAL,
    PATCH_MARGIN,
    WARPED,
    create_views,
)

from tests.support.scenes import (
    create_neutral_person,
    create_smiling_person,
    render_random_scene,
    render_scene,
    write_image,
)
from wsau_app.core.concurrency import limit_library_threads
from wsau_app.core.facs import FACE_REGIONS
from wsau_app.learning.model import load_model
from wsau_app.vision.features.blocks import NETWORK, Features
from wsau_app.vision.networks.patch_network import PATCH_HEIGHT, PATCH_WIDTH, run_patch_network

# Images 0-7 are FER's, 8-9 London's and 10-17 FairFace's; image 18 has no face.
# In FER and FairFace, the images with an odd index smile.
FER_COUNT = 8
FAIRFACE_AGES = ["20-29"] * 4 + ["60-69"] * 4
FACE_COUNT = 18
MOUTH = FACE_REGIONS.index("mouth")


def write_face(path, index):
    create_person = create_smiling_person if index % 2 else create_neutral_person
    write_image(path, render_random_scene(create_person, seed=index))


def run_pretrained_network(views):
    """Replaces `network.predict_views`: the NETWORK block and visibility logits of each view."""
    patches = views["patch"][:, PATCH_MARGIN:-PATCH_MARGIN, PATCH_MARGIN:-PATCH_MARGIN]
    outputs = [run_patch_network(patch) for patch in patches]
    features = [output.feature_maps.mean(0).ravel() for output in outputs]
    logits = [[*output.occlusion_logits, output.inversion_logit] for output in outputs]
    return np.array(features), np.array(logits)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    root = tmp_path_factory.mktemp("datasets")
    vote_rows = ["path,neutral,happiness"]
    for index in range(FER_COUNT):
        write_face(root / "fer" / f"{index}.png", index)
        vote_rows.append(f"{index}.png,1,9" if index % 2 else f"{index}.png,9,1")
    (root / "fer" / "votes.csv").write_text("\n".join(vote_rows))
    write_face(root / "data" / "london" / "happiness" / "001.png", 9)
    write_face(root / "data" / "london" / "neutral" / "002.png", 8)
    with tarfile.open(root / "data" / "fer2013plus.tar.xz", "w:xz", preset=0) as archive:
        archive.add(root / "fer", "fer2013plus")

    label_rows = ["path,age,gender,race"]
    for index, age in enumerate(FAIRFACE_AGES, start=10):
        write_face(root / "fairface" / f"{index}.png", index)
        label_rows.append(f"{index}.png,{age},Female,White")
    write_image(root / "fairface" / "blank.png", render_scene(size=(160, 160)))
    label_rows.append("blank.png,0-2,Male,Black")
    (root / "fairface" / "labels.csv").write_text("\n".join(label_rows))
    return list_training_images(root / "data", root / "fairface", root / "work")


@pytest.fixture(scope="module")
def views(images):
    return create_views(images.list_paths(), np.full(len(images.samples), 2.0))


@pytest.fixture(scope="module")
def view_indices(views):
    """Every view, then FER's neutral originals repeated to the 2,000 that a `Teacher` requires."""
    is_neutral = (views["picture"] < FER_COUNT) & (views["picture"] % 2 == 0)
    neutral_indices = np.flatnonzero(is_neutral & (views["kind"] == ORIGINAL))
    return np.r_[np.arange(len(views)), np.resize(neutral_indices, 2000)]


@pytest.fixture
def teacher(images, views, view_indices, monkeypatch):
    """Limited to three AUs, because `refit_model` requires a first fit that learns every AU."""
    monkeypatch.setattr(teaching, "_CONFIG", replace(teaching._CONFIG, aus=(12, 25, 43)))
    with limit_library_threads():
        yield teaching.Teacher(images, views[view_indices])


def test_images_are_listed_with_their_labels(images):
    assert images.dataset_ids.tolist() == [FER] * 8 + [LONDON] * 2 + [FAIRFACE] * 9
    expected_expressions = ["neutral", "happiness"] * 4 + ["happiness", "neutral"] + [""] * 9
    assert [sample.expression for sample in images.samples] == expected_expressions
    assert [sample.subject for sample in images.samples[8:10]] == ["001", "002"]
    assert images.demographics[:, 0].tolist() == [""] * 10 + FAIRFACE_AGES + ["0-2"]
    assert all(path.is_file() for path in images.list_paths())
    assert images.list_paths(FAIRFACE) == images.list_paths()[10:]


def test_london_faces_have_a_higher_weight(images):
    features = Features(HANDCRAFTED_LAYOUT, np.zeros((3, HANDCRAFTED_LAYOUT.size)))
    examples = images.create_examples(np.array([0, 8, 10]), features)
    assert examples.weights.tolist() == [1, 2, 1]


def test_each_face_has_an_original_view_and_warped_views(views):
    image_indices = views["picture"]
    assert image_indices[views["kind"] == ORIGINAL].tolist() == list(range(FACE_COUNT))
    assert np.bincount(image_indices[views["kind"] == WARPED]).tolist() == [2] * FACE_COUNT
    expected_shape = PATCH_HEIGHT + 2 * PATCH_MARGIN, PATCH_WIDTH + 2 * PATCH_MARGIN
    assert views["patch"].shape[1:] == expected_shape


def test_a_warp_changes_the_fitted_pitch_in_its_direction(views):
    warped = views[views["kind"] == WARPED]
    originals = views[views["kind"] == ORIGINAL][warped["picture"]]
    pitch_changes = warped["pose"][:, 1] - originals["pose"][:, 1]
    assert np.corrcoef(pitch_changes, warped["change"][:, 0])[0, 1] > 0.9


def test_the_pretrained_network_recognizes_exactly_the_inverted_views(views):
    is_inverted = views["kind"] == INVERTED
    _, visibility_logits = run_pretrained_network(views)
    assert is_inverted.any()
    assert (visibility_logits[:, 3] > 0).tolist() == is_inverted.tolist()


def test_covers_occlude_every_face_region_and_are_reproducible(images):
    texture_paths = images.list_paths(FAIRFACE)
    covers = create_covers(100, texture_paths)
    assert np.isfinite(covers["shade"]).all()
    assert covers["alpha"].min() == 0
    assert covers["alpha"].max() == pytest.approx(1, abs=1e-5)
    assert 0.15 < covers["is_skin"].mean() < 0.4
    occluded_fractions = covers["hidden"]
    assert occluded_fractions.max(0) == pytest.approx(np.ones((2, 3)), abs=1e-5)
    assert not occluded_fractions.any((1, 2)).all()
    assert create_covers(100, texture_paths).tobytes() == covers.tobytes()


def test_the_teacher_pseudo_labels_smiles_and_ignores_inverted_views(
    teacher, images, views, view_indices
):
    views = views[view_indices]
    training = teacher.create_training_targets()
    is_inverted = views["kind"] == INVERTED
    is_fairface = images.dataset_ids[views["picture"]] == FAIRFACE

    smile_targets = training.targets[is_fairface, teacher.model.aus.index(12)]
    assert (smile_targets > 0.5).tolist() == (views["picture"][is_fairface] % 2 == 1).tolist()
    assert ((training.targets >= 0) & (training.targets <= 1)).all()
    assert training.region_matrix.shape == (len(FACE_REGIONS), training.targets.shape[1])
    assert training.is_inverted.tolist() == is_inverted.tolist()
    assert training.weights.any(1).tolist() == (~is_inverted).tolist()
    assert (training.sampling_weights > 0).all()
    assert not training.occlusion_labels.any()
    vote_weights = training.weights[:, len(teacher.model.aus) :][:, : len(BASIC_KNOWLEDGE.labels)]
    assert not vote_weights[is_fairface].any()


def test_the_refitted_model_uses_the_network_and_its_occlusions(
    teacher, images, views, view_indices, tmp_path
):
    network_features, visibility_logits = (
        output[view_indices] for output in run_pretrained_network(views)
    )
    views = views[view_indices]
    is_occluded = views["picture"] == 1
    visibility_logits[:, :3] = -5
    visibility_logits[is_occluded, MOUTH] = 5
    target_logits = np.zeros((len(views), len(teacher.model.aus)))
    teacher.refit_model(network_features, visibility_logits, target_logits)

    teacher.model.save(tmp_path / "refitted.wsau")
    model = load_model(tmp_path / "refitted.wsau")
    smile_index = model.aus.index(12)
    assert model.weights[smile_index, model.layout[NETWORK]].any()

    training = teacher.create_training_targets()
    assert (training.occlusion_labels[:, MOUTH] == 1).tolist() == is_occluded.tolist()
    assert not training.weights[is_occluded, smile_index].any()
    assert training.weights[is_occluded, model.aus.index(43)].any()
    is_fairface = images.dataset_ids[views["picture"]] == FAIRFACE
    smile_targets = training.targets[is_fairface, smile_index]
    assert (smile_targets > 0.5).tolist() == (views["picture"][is_fairface] % 2 == 1).tolist()
