"""`wsau train`, `evaluate` and `info` on real images, and the model file."""

import json
import os
import shutil
import zipfile
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import scenes
from tests.support.commands import analyze_to_rows, get_present_aus, run_wsau
from tests.support.paths import SAVED
from wsau_app import WsauError, analyze_frame, load_baseline, load_model
from wsau_app.core.paths import (
    PRETRAINED_DIRECTORY,
    RESOURCE_DIRECTORY,
    SAMPLE_IMAGE,
    get_cache_directory,
)
from wsau_app.datasets import extraction
from wsau_app.datasets.custom_expressions import read_custom_expressions
from wsau_app.datasets.listing import list_samples


@pytest.fixture
def model_path(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def ck_plus(tmp_path):
    """Rendered images in the CK+ layout. The last of the four subjects has no emotion label."""
    root = tmp_path / "CK+"
    for subject in range(4):
        prefix = f"S{subject:03d}/001/S{subject:03d}_001_0000000"
        for frame in (1, 2, 3):
            image = render_face(is_smiling=frame == 3, seed=10 * subject + frame)
            scenes.write_image(root / f"cohn-kanade-images/{prefix}{frame}.png", image)
            landmarks = analyze_frame(image).faces[0]["landmarks"]
            write_numbers(root / f"Landmarks/{prefix}{frame}_landmarks.txt", landmarks)
        write_numbers(root / f"FACS/{prefix}3_facs.txt", [(12, 0), (25, 3)])
        if subject < 3:
            write_numbers(root / f"Emotion/{prefix}3_emotion.txt", [[5]])
    return root


def render_face(is_smiling, seed):
    create_person = scenes.create_smiling_person if is_smiling else scenes.create_neutral_person
    return scenes.render_random_scene(create_person, seed)


def write_numbers(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join("".join(f"   {value:.7e}" for value in row) + "\n" for row in rows))


def write_unbc_frame(root, name, image, au_rows, pspi):
    scenes.write_image(root / f"Images/{name}.png", image)
    write_numbers(root / f"Frame_Labels/FACS/{name}_facs.txt", au_rows)
    write_numbers(root / f"Frame_Labels/PSPI/{name}_facs.txt", [[pspi]])


def analyze_sample_image(model_path, *options):
    (row,) = analyze_to_rows(SAMPLE_IMAGE, "--model", model_path, *options)
    return row


@pytest.mark.parametrize("method", ["paper", "anatomy"])
def test_a_labelled_directory_trains_a_usable_model(labelled_directory, model_path, method):
    run_wsau("train", labelled_directory, "-o", model_path, "--method", method)
    assert get_present_aus(analyze_sample_image(model_path)) >= {12, 25}
    info = run_wsau("info", model_path).stdout
    assert method in info
    assert "12 faces: happiness 6, neutral 6" in info
    assert "unvalidated" in info
    assert (
        "exists already" in run_wsau("train", labelled_directory, "-o", model_path, status=2).stderr
    )


def test_every_excluded_image_is_reported(labelled_directory, model_path):
    people = scenes.create_smiling_person(x=150), scenes.create_neutral_person(x=480)
    scenes.write_image(labelled_directory / "Happy" / "two.png", scenes.render_scene(*people))
    scenes.write_image(labelled_directory / "Happy" / "empty.png", scenes.render_scene())
    scenes.write_image(
        labelled_directory / "bored" / "a.png", render_face(is_smiling=False, seed=9)
    )
    shutil.copy(labelled_directory / "Happy" / "0.png", labelled_directory / "neutral" / "copy.png")
    (labelled_directory / "labels.csv").write_text("path,expression\nmissing.png,sad\n")
    result = run_wsau("train", labelled_directory, "-o", model_path, status=1)
    for expected in (
        "two.png: several faces",
        "empty.png: no face found",
        "copy.png: contradictory labels",
        "0.png: contradictory labels",
        "missing.png: No such file",
        "1 picture(s) labelled 'bored'",
    ):
        assert expected in result.stderr
    assert load_model(model_path).training["faces"] == 11


def test_alpha_0_does_not_read_au_labels(labelled_directory, model_path):
    (labelled_directory / "labels.csv").write_text("path,expression,AU12\nHappy/0.png,happy,3\n")
    assert "AU12 is '3'" in run_wsau("train", labelled_directory, "-o", model_path, status=1).stderr
    run_wsau("train", labelled_directory, "-o", model_path, "--alpha", 0)


def test_a_directory_without_usable_images_writes_no_model(tmp_path, model_path):
    scenes.write_image(tmp_path / "input" / "happy" / "empty.png", scenes.render_scene())
    result = run_wsau("train", tmp_path / "input", "-o", model_path, status=1)
    assert "input: no usable images" in result.stderr
    assert os.listdir(tmp_path) == ["input"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--alpha", 0.5), "alpha 0.5 requires AU labels"),
        (("--start-from", "default", "--method", "paper"), "has the method anatomy, not paper"),
        (("--start-from", "default", "--knowledge", "pain"), "expressions that 'pain' lacks"),
        (("--aus", "1,brow"), "--aus"),
        (("--database-landmarks", "--method", "paper"), "need a CK+ or UNBC-McMaster directory"),
    ],
)
def test_incompatible_options_are_a_usage_error(labelled_directory, model_path, options, cause):
    assert (
        cause in run_wsau("train", labelled_directory, "-o", model_path, *options, status=2).stderr
    )


def test_retraining_measures_only_images_without_a_valid_cache_entry(
    labelled_directory, model_path, monkeypatch
):
    measured_paths = []
    measure_image = extraction._measure_image

    def record_and_measure(path):
        measured_paths.append(path)
        return measure_image(path)

    def train_and_hash(expected_measurement_count):
        measured_paths.clear()
        run_wsau("train", labelled_directory, "-o", model_path, "--overwrite")
        assert len(measured_paths) == expected_measurement_count
        return load_model(model_path).sha256

    monkeypatch.setattr(extraction, "_measure_image", record_and_measure)
    model_hash = train_and_hash(12)
    assert train_and_hash(0) == model_hash

    (labelled_directory / "Happy" / "5.png").rename(labelled_directory / "neutral" / "moved.png")
    model_hash = train_and_hash(0)

    entry = next(get_cache_directory().rglob("*.wsau-cache"))
    content = entry.read_bytes()
    entry.write_bytes(content[:1000] + bytes(512) + content[1512:])
    assert train_and_hash(1) == model_hash
    assert train_and_hash(0) == model_hash

    run_wsau("clear-cache")
    assert not [path for path in get_cache_directory().rglob("*") if path.is_file()]


def test_evaluation_without_au_labels_reports_the_other_metrics(labelled_directory):
    report = json.loads(
        run_wsau("evaluate", labelled_directory, "--model", "default", "--json").stdout
    )
    assert report["mean_f1"] is None
    assert report["faces"] == 12
    assert report["rank_agreement"] > 0.9
    assert report["confusion"]["happiness"]["aus"]["AU12"]["reported"] == 6
    assert (
        "5 folds need at least 5 groups"
        in run_wsau("evaluate", labelled_directory, status=1).stderr
    )


def test_ck_plus_gives_the_first_and_peak_frames(ck_plus):
    samples = list_samples(ck_plus, ())
    frame_labels = [(sample.path.stem[-1], sample.expression) for sample in samples]
    assert frame_labels == [("1", "neutral"), ("3", "happiness")] * 3
    present_aus = {au for au, is_present in samples[1].aus.items() if is_present}
    assert present_aus == {12, 25}  # AU12 is listed with intensity 0
    assert samples[1].subject == "S000"


def test_ck_plus_supports_folds_cross_database_and_its_landmarks(ck_plus, tmp_path, model_path):
    report = json.loads(run_wsau("evaluate", ck_plus, "--folds", 3, "--json").stdout)
    assert report["subject_independent"] is True
    assert report["alpha"] == 0
    assert report["mean_f1"] == 1
    assert report["confusion"]["neutral"]["aus"]["AU12"]["tn"] == 3

    other = scenes.write_labelled_directory(tmp_path / "other", seeds=range(100, 106))
    assert "cross-database" in run_wsau("evaluate", ck_plus, "--train-on", other).stdout
    result = run_wsau("evaluate", other, "--train-on", other, status=2)
    assert "12 of the test images are also in the training data" in result.stderr

    image_paths = list(ck_plus.rglob("*.png"))
    assert len(image_paths) == 12
    for path in image_paths:
        path.write_text("not an image")
    run_wsau("train", ck_plus, "-o", model_path, "--method", "paper", "--database-landmarks")
    model = load_model(model_path)
    assert model.training["landmarks"] == "database"
    assert model.training["alpha"] == 0.5
    assert get_present_aus(analyze_sample_image(model_path)) >= {12, 25}


def test_unbc_mcmaster_trains_on_the_pain_frames(tmp_path, model_path):
    frame_codes = [
        ([(6, 2, 0), (12, 3, 0)], 2),
        ([(6, 1, 0), (12, 1, 0)], 1),
        ([(25, 1, 0)], 0),
        ([], 0),
    ]
    for frame, (au_rows, pspi) in enumerate(frame_codes):
        name = f"042-ll042/ll042t1aaaff/ll042t1aaaff00{frame}"
        image = render_face(is_smiling=pspi > 0, seed=frame)
        write_unbc_frame(tmp_path, name, image, au_rows, pspi)
        landmarks = np.delete(analyze_frame(image).faces[0]["landmarks"], [60, 64], axis=0)
        write_numbers(tmp_path / f"AAM_landmarks/{name}_aam.txt", landmarks)
    labels = [sample.expression for sample in list_samples(tmp_path, ())]
    assert labels == ["pain", "pain", "no pain", "neutral"]
    command = "train", tmp_path, "-o", model_path, "--knowledge", "pain", "--overwrite"
    for options in ([], ["--method", "paper", "--database-landmarks"]):
        run_wsau(*command, *options)
        assert 12 in get_present_aus(analyze_sample_image(model_path))


def test_unbc_mcmaster_is_evaluated_on_ten_aus_regardless_of_prevalence(tmp_path):
    for subject, pspi in product(range(2), (1, 0)):
        image = render_face(is_smiling=pspi > 0, seed=subject)
        au_rows = [(12, 3)] if pspi else []
        write_unbc_frame(tmp_path, f"{subject}/clip/{pspi}", image, au_rows, pspi)
    options = "--knowledge", "pain", "--method", "paper", "--folds", 2, "--json"
    report = json.loads(run_wsau("evaluate", tmp_path, *options).stdout)
    assert [int(name[2:]) for name in report["aus"]] == [4, 6, 7, 9, 10, 12, 20, 25, 26, 43]


def test_info_rates_the_reliability_of_each_pretrained_au():
    lines_by_au = {line[:4]: line for line in run_wsau("info").stdout.splitlines()}
    assert "good" in lines_by_au["AU12"]
    assert "unvalidated" in lines_by_au["AU43"]


@given(st.integers(0, 10**6), st.booleans())
def test_a_corrupted_model_is_rejected_or_loads_unchanged(model_path, offset, is_truncated):
    content = bytearray((PRETRAINED_DIRECTORY / "paper.wsau").read_bytes())
    index = offset % len(content)
    if is_truncated:
        del content[index:]
    else:
        content[index] ^= 0xFF
    model_path.write_bytes(content)
    try:
        model = load_model(model_path)
    except WsauError as error:
        assert f"{model_path}: not a wsau model, or damaged" in str(error)
    else:
        # `replace` drops the loaded bytes, so the hash covers the deserialized content.
        assert replace(model).sha256 == replace(load_model("paper")).sha256


def test_a_model_with_a_newer_format_version_is_rejected(model_path):
    with zipfile.ZipFile(model_path, "w") as archive:
        archive.writestr("header.json", json.dumps({"format": "wsau-model", "version": 99}))
    assert "saved by a newer wsau" in run_wsau("info", model_path, status=1).stderr


def test_a_model_with_an_unknown_feature_block_requires_a_newer_wsau(tmp_path, model_path):
    replace(load_model()).save(model_path)
    newer_path = tmp_path / "newer"
    with zipfile.ZipFile(model_path) as current, zipfile.ZipFile(newer_path, "w") as newer:
        for name in current.namelist():
            newer.writestr(name, current.read(name).replace(b"points/1", b"points/9"))
    assert "saved by a newer wsau" in run_wsau("info", newer_path, status=1).stderr


def test_files_of_format_1_still_load():
    """These files are never regenerated: they represent what users have saved."""
    model = load_model(SAVED / "version1.wsau")
    assert model.method == "anatomy"
    assert model.aus == (12, 25)
    assert model.training["faces"] == 12
    baseline = load_baseline(SAVED / "version1.wsau-rest")
    assert (model.compute_scores(baseline.features) < 0).all()
    assert get_present_aus(analyze_sample_image(SAVED / "version1.wsau")) == {12, 25}

    (sample,) = list_samples(SAVED, ())
    assert sample.expression == "happiness"
    assert sample.subject == "=s1"
    assert sample.clip == "interview"
    assert sample.aus == {4: False, 12: True}


def test_files_of_format_2_still_load():
    model = load_model(SAVED / "version2.wsau")
    baseline = load_baseline(SAVED / "version2.wsau-rest")
    assert (model.compute_scores(baseline.features) > 0).all()
    row = analyze_sample_image(SAVED / "version2.wsau", "--expressions")
    assert get_present_aus(row) == {12, 25}
    assert float(row["expression_beaming"]) > 0.1
    assert read_custom_expressions(SAVED) == {"beaming": {12: (0.7, 1), 25: (0.5, 0.5)}}


@pytest.mark.parametrize("name", ["version1.wsau", "default1.wsau"])
def test_a_format_1_model_is_copied_migrated_and_adapted(name, labelled_directory, tmp_path):
    model = load_model(SAVED / name)
    assert model.layout.keys == ["points/1", "gradients/1", "pose/1"]
    model.save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == (SAVED / name).read_bytes()

    replace(model).save(tmp_path / "migrated")
    with zipfile.ZipFile(tmp_path / "migrated") as archive:
        assert json.loads(archive.read("header.json"))["version"] == 2
    assert analyze_sample_image(tmp_path / "migrated") == analyze_sample_image(SAVED / name)

    run_wsau("train", labelled_directory, "-o", tmp_path / "adapted", "--start-from", SAVED / name)
    adapted = load_model(tmp_path / "adapted")
    assert adapted.layout.keys == model.layout.keys
    assert adapted.aus == model.aus
    assert adapted.settings["ridge"] > 0
    assert 12 in get_present_aus(analyze_sample_image(tmp_path / "adapted"))


@pytest.mark.parametrize("name", ["custom.toml", "base.wsau", "link", "faces/notes_emotion.txt"])
def test_training_never_overwrites_an_input(labelled_directory, tmp_path, name):
    knowledge_path = tmp_path / "custom.toml"
    shutil.copy(RESOURCE_DIRECTORY / "knowledge" / "basic.toml", knowledge_path)
    os.link(knowledge_path, tmp_path / "link")
    load_model().save(tmp_path / "base.wsau")
    (labelled_directory / "notes_emotion.txt").write_text("5")
    original_content = (tmp_path / name).read_bytes()
    inputs = (
        labelled_directory,
        "--knowledge",
        knowledge_path,
        "--start-from",
        tmp_path / "base.wsau",
    )
    result = run_wsau("train", *inputs, "-o", tmp_path / name, "--overwrite", status=2)
    assert "would be overwritten" in result.stderr
    assert (tmp_path / name).read_bytes() == original_content
