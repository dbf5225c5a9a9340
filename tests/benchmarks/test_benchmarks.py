"""The benchmarks run on tiny inputs. No timing is asserted, and the plain loop is not run."""

import importlib
import shutil

import pandas as pd
import pytest

from tests.support import scenes, synthetic_examples
from tests.support.paths import ROOT
from wsau_app import Analyzer, load_model
from wsau_app.core.facs import format_au


@pytest.fixture
def import_benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


@pytest.fixture
def evaluation_sets(import_benchmark, clip, tmp_path):
    """Every set is the same two smiling and two neutral faces, with AU12's labels for each AU."""
    people = {"happiness": scenes.create_smiling_person, "neutral": scenes.create_neutral_person}
    rows = []
    for expression, create_person in people.items():
        is_smile = int(expression == "happiness")
        for seed in range(2):
            image = scenes.render_random_scene(create_person, seed)
            path = scenes.write_image(tmp_path / "smiles" / f"{expression}{seed}.jpg", image)
            labels = dict.fromkeys([*map(format_au, load_model().aus), "smile"], is_smile)
            labels |= dict.fromkeys(["tilt", "pan", "gaze_yaw", "gaze_pitch"], seed)
            labels |= dict.fromkeys(["age", "gender", "race", "expression"], expression)
            rows.append({"path": path.name, **labels})
        scenes.write_image(tmp_path / "london" / expression / "1.jpg", image)
    pd.DataFrame(rows).to_csv(tmp_path / "smiles" / "labels.csv", index=False)
    for name in ("ck", "closed_eyes", "fairface", "gaze", "poses", "wild", "speech"):
        shutil.copytree(tmp_path / "smiles", tmp_path / name)
    shutil.copy(clip, tmp_path / "speech")
    (tmp_path / "speech" / "speech.csv").write_text(
        "path,speech_start_s,speech_end_s\nclip.mp4,8,9\n"
    )
    shutil.copytree(tmp_path / "speech", tmp_path / "blinks")
    (tmp_path / "blinks" / "labels.csv").write_text("path,blink_count\nclip.mp4,1\n")
    analyzer = Analyzer(max_faces=1)
    return import_benchmark("evaluation_sets").EvaluationSets(tmp_path, tmp_path, analyzer)


@pytest.mark.parametrize(
    ("module", "expected_lines"),
    [
        ("real_faces", ["AU12: F1 1.00, AUC 1.00 of 2", "Upside down: 2 of 2 right"]),
        ("further_measures", ["Speech without: 83.3%", "'happiness': 1.0", "100.0% missed"]),
    ],
)
def test_accuracy_on_sets(import_benchmark, evaluation_sets, capsys, module, expected_lines):
    for benchmark in import_benchmark(module).BENCHMARKS.values():
        benchmark(evaluation_sets)
    output = capsys.readouterr().out
    for line in expected_lines:
        assert line in output


def test_accuracy_after_training(import_benchmark, monkeypatch, capsys):
    accuracy = import_benchmark("accuracy")
    monkeypatch.setattr(accuracy, "COMMON_15_AUS", (1, 2, 12, 25))  # those of the examples
    accuracy.measure_few_images(synthetic_examples.create_examples(6), load_model())
    assert capsys.readouterr().out.count("F1 ") == 5


def test_speed(import_benchmark, tmp_path, monkeypatch, capsys):
    speed = import_benchmark("speed")
    monkeypatch.setattr(speed, "WORK_DIRECTORY", tmp_path)
    short_video = speed.inputs.write_video(tmp_path / "short.mp4", (320, 240), 0.2)
    speed.time_analyze(speed.inputs.join_clips(tmp_path / "joined.mp4", [short_video], 1))
    table = pd.read_csv(tmp_path / "out" / "joined.mp4.csv")
    assert table.success.tolist() == [1] * 25
    speed.benchmark_training(None, counts=(8,))
    assert "fitting" in capsys.readouterr().out


@pytest.mark.needs_qt
def test_window(import_benchmark, request, actor_videos, tmp_path, capsys):
    request.getfixturevalue("qapp")
    benchmarks = import_benchmark("window")
    video = shutil.copy(actor_videos[0], tmp_path / "a.mp4")
    manifest = import_benchmark("study").write_study(video, tmp_path / "study", 2, trial_count=1)
    window = benchmarks.create_window()
    window.show()
    benchmarks.benchmark_review(window, video, repeat_count=4)
    benchmarks.benchmark_study(window, manifest)
    benchmarks.benchmark_grid(window, tmp_path / "grid", image_count=4)
    benchmarks.benchmark_live(window, video, duration_s=0.5)
    assert window.workspace.study.results.quality["usable"].tolist() == [1, 1]
    window.force_quit()
    assert capsys.readouterr().out.count("median") == 8
