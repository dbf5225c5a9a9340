"""End-to-end studies with known effects, and with the input errors of real ones."""

import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import openpyxl
import pandas as pd
import pytest

import wsau_app
from tests.support import scenes, studies
from tests.support.commands import read_rows, run_wsau
from wsau_app import StudyOptions, run_study
from wsau_app.analysis.analyzer import Analyzer

TRIALS = (1, 1, "joy"), (3, 0.9, "calm"), (4, 1, "joy")


@pytest.fixture
def directory(tmp_path, actor_videos):
    for video in actor_videos:
        shutil.copy(video, tmp_path)
    studies.write_bids_log(tmp_path / "log.tsv", *TRIALS)
    return tmp_path


def run_rows(directory, *rows, **options):
    manifest = studies.write_manifest(directory / "study.csv", *rows)
    return run_study(manifest, StudyOptions(**options))


def select_au12(table):
    return pd.DataFrame(table).query("au == 'AU12'")


def read_svg_text(path):
    return "".join(ElementTree.parse(path).getroot().itertext())


def test_a_known_effect_is_measured_and_every_file_is_written(directory):
    manifest = studies.write_manifest(
        directory / "s.csv",
        "P1_task.mp4,007,0-0.8,log.tsv,a",
        "P2_task.mp4,NA,0-0.8,log.tsv,b",
        "P3_task.mp4,x,0-0.8,log.tsv,-1",
        header="Path,Participant,rest,trials,Group",
    )
    output_directory = directory / "out"
    run_wsau("study", manifest, "-o", output_directory)

    quality = read_rows(output_directory / "quality.csv")
    assert [row["participant"] for row in quality] == ["007", "NA", "x"]
    assert [row["Group"] for row in quality] == ["a", "b", "-1"]
    expected = {"usable": "1", "length_s": "6.0000", "faces": "1", "baseline": "0-0.8 s"}
    assert [{name: row[name] for name in expected} for row in quality] == [expected] * 3
    trials = select_au12(pd.read_csv(output_directory / "trials.csv"))
    joy = trials.query("condition == 'joy'")
    assert joy.trial.tolist() == [1, 3] * 3
    assert (joy.change > 0.4).all()
    assert (joy.share_of_time > 0.9).all()
    assert joy.events.tolist() == [1] * 6
    calm = trials.query("condition == 'calm'")
    assert (calm.change.abs() < 0.05).all()
    assert calm.events.tolist() == [0] * 3
    pooled = select_au12(pd.read_csv(output_directory / "conditions.csv"))
    pooled_joy = pooled.query("condition == 'joy'")
    assert pooled_joy.trials.tolist() == [2, 2, 2]
    assert pooled_joy.events_per_minute.tolist() == pytest.approx([60] * 3, abs=3)
    curve = select_au12(pd.read_csv(output_directory / "curves.csv")).query("condition == 'joy'")
    assert (curve.time_s.min(), curve.time_s.max()) == (-0.95, 0.95)
    assert ((curve.mean_strength > 0.5) == (curve.time_s > 0)).all()

    report = (output_directory / "report.html").read_text(encoding="utf-8")
    assert report.count("<svg") == 3
    assert report.index("Quality") < report.index("<svg")
    assert not re.search(r"<(img|image|script|link)\b|\b(src|href)=\"[^#]|url\([^#]", report)
    assert f"wsau {wsau_app.__version__}" in report
    assert wsau_app.load_model().sha256[:12] in report
    for name in ("overview", "curves", "participants"):
        assert "AU12" in read_svg_text(output_directory / f"{name}.svg")
        assert (output_directory / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_balanced_conditions_show_no_effect(directory):
    trials = (1, 1, "a"), (2.5, 1, "a"), (3, 1, "b"), (4, 1, "b")
    studies.write_bids_log(directory / "log.tsv", *trials)
    results = run_rows(directory, *(f"P{n}_task.mp4,{n},,,log.tsv" for n in (1, 2, 3)))
    conditions = pd.DataFrame(results.conditions)
    means = conditions.pivot_table("mean_strength", ["au", "participant"], "condition")
    assert (means.a - means.b).groupby("au").mean().abs().max() < 0.03


def test_trial_statistics_match_the_per_frame_table(directory):
    frames = pd.DataFrame(wsau_app.analyze_table(directory / "P1_task.mp4")).set_index("frame")
    before = frames.AU12.loc[15:29]
    during = frames.AU12.loc[30:59]
    expected = {
        "mean_strength": during.mean(),
        "peak_strength": during.max(),
        "change": during.mean() - before.mean(),
        "measured_share": 1,
    }
    results = run_rows(directory, "P1_task.mp4,1,,,log.tsv", before_s=0.5)
    first_trial = select_au12(results.trials).iloc[0]
    assert first_trial[list(expected)].to_dict() == pytest.approx(expected, abs=1e-4)


def test_a_psychopy_log_with_a_clock_offset_and_an_excel_manifest_match_bids(directory):
    expected = select_au12(run_rows(directory, "P1_task.mp4,1,,0-0.8,log.tsv").trials)
    shifted_trials = [(onset_s + 40.5, *fields) for onset_s, *fields in TRIALS]
    studies.write_psychopy_log(directory / "p.csv", *shifted_trials)
    workbook = openpyxl.Workbook()
    for row in (["My study"], [], ["path", "participant", "rest", "trials", "start_s"]):
        workbook.active.append(row)
    workbook.active.append(["P1_task.mp4", 1, "0 to 0,8 s", "p.csv", 40.5])
    workbook.save(directory / "study.xlsx")
    for duration in ("", "image.stopped"):
        options = StudyOptions(onset="image.started", duration=duration, condition="Valence")
        actual = select_au12(run_study(directory / "study.xlsx", options).trials)
        pd.testing.assert_frame_equal(
            actual.drop(columns="log_row"), expected.drop(columns="log_row"), atol=1e-4
        )
        assert actual.log_row.tolist() == [3, 4, 5]


@pytest.mark.parametrize(
    ("trials", "message_pattern", "valid_count"),
    [
        ([(1, 1, "a"), (4, 1, "a"), (70, 1, "a")], "row 4: the trial is outside the video", 2),
        ([(1, 1, "a"), (5.2, 1, "a")], "row 3: the trial is partly outside", 2),
        ([(1, 1, "a"), ("soon", 1, "a")], "row 3: 'soon' is not a number", 1),
        ([(1, 1, "a"), (2, "n/a", "a")], "row 3: the trial has no duration", 1),
        ([(0, 1000, "a"), (3000, 1000, "a")], "likely milliseconds", 0),
        ([(1, 1000, "a"), (3, 1000, "a")], "likely milliseconds", 0),
        ([(5, 1, "a"), (7, 1, "a"), (9, 1, "a")], r"clock \(start_s\) or the unit is likely", 0),
        ([(1.7e9, 1, "a")], r"clock \(start_s\) or the unit is likely", 0),
        ([(n / 60, 1, "a") for n in range(5)], "likely not seconds", 0),
        (None, "No such file", 0),
    ],
)
def test_an_invalid_log_is_reported_and_other_rows_are_processed(
    directory, trials, message_pattern, valid_count
):
    if trials:
        studies.write_bids_log(directory / "bad.tsv", *trials)
    results = run_rows(directory, "P1_task.mp4,Ann,,,bad.tsv", "P1_task.mp4,Ann,,,log.tsv")
    (problem,) = results.problems
    assert re.match(rf"participant Ann \(row 2 .*bad.tsv: .*{message_pattern}", problem)
    assert results.quality["usable"].tolist() == [int(valid_count > 0), 1]
    assert select_au12(results.trials).mean_strength.count() == valid_count + len(TRIALS)


def test_unmeasured_values_are_nan_and_excluded_from_means(directory):
    studies.write_scripted_video(directory / "mask.mp4", "rrssrrrrmmrr")
    studies.write_scripted_video(directory / "absent.mp4", "rrs         ")
    (directory / "corrupt.mp4").write_text("junk")
    names = "mask", "absent", "corrupt", "missing"
    results = run_rows(directory, *(f"{name}.mp4,{name},,,log.tsv" for name in names))
    quality = pd.DataFrame(results.quality).set_index("participant")
    assert quality.usable.tolist() == [1, 0, 0, 0]
    assert quality.mouth_covered_share["mask"] == pytest.approx(0.2, abs=0.05)
    expected_note = "only 25% could be measured: no face or no picture 75% of the time"
    assert quality.problem["absent"] == expected_note
    assert "not a video" in quality.problem["corrupt"]
    assert "No such file" in quality.problem["missing"]
    trials = select_au12(results.trials).set_index(["participant", "trial"])
    assert trials.mean_strength.notna().tolist() == [True, True, False, False, False, False]
    joy = select_au12(results.conditions).query("condition == 'joy'")
    assert joy.trials.tolist() == [1, 0]
    assert joy.trials_logged.tolist() == [2, 2]
    assert joy.mean_strength.iloc[0] == trials.mean_strength["mask", 1]
    assert set(results.curves["participant"]) == {"mask"}


def test_two_participants_in_one_video_have_separate_faces_and_baselines(directory):
    studies.write_scripted_video(directory / "two.mp4", "rrssrr", beside="ssssrr")
    studies.write_bids_log(directory / "log.tsv", (1, 1, "a"))
    results = run_rows(directory, "two.mp4,A,0,0-0.8,log.tsv", "two.mp4,B,1,0-0.8,log.tsv")
    assert select_au12(results.trials).share_of_time.round().tolist() == [1, 0]
    (note,) = results.notes
    assert note.startswith("participant B")
    assert "the rest shows" in note

    for face_a, face_b, expected in (("", "", [0, 0]), ("0", "", [1, 0]), ("1", "7", [1, 0])):
        results = run_rows(directory, f"two.mp4,A,{face_a}", f"two.mp4,B,{face_b}")
        assert results.quality["usable"].tolist() == expected


def test_a_baseline_file_is_reported_and_matches_its_interval(directory):
    baseline_path = directory / "ann.wsau-rest"
    run_wsau("calibrate", directory / "P1_task.mp4", "-o", baseline_path, "--end", 0.8)
    results = run_rows(directory, *(f"P{n}_task.mp4,{n},,ann.wsau-rest,log.tsv" for n in (1, 2)))
    assert set(results.trials["baseline"]) == {"ann.wsau-rest"}
    assert sum("applied to other participants" in note for note in results.notes) == 2
    assert "shared by participants (ann.wsau-rest)" in results.methods
    expected = run_rows(directory, "P1_task.mp4,1,,0-0.8,log.tsv").trials["mean_strength"]
    actual = results.trials["mean_strength"][results.trials["participant"] == "1"]
    assert actual == pytest.approx(expected, abs=0.02, nan_ok=True)


def test_a_still_face_is_never_the_participant(directory):
    def render_frame(*people):
        still_face = scenes.create_smiling_person(x=130, width=120)
        return scenes.render_scene(still_face, *people, size=(420, 260))

    scenes.write_video(directory / "still.mp4", [render_frame() for _ in range(40)])
    people = [scenes.create_neutral_person(x=330 + index / 4, width=80) for index in range(40)]
    scenes.write_video(directory / "both.mp4", [render_frame(person) for person in people])
    quality = pd.DataFrame(run_rows(directory, "both.mp4,A", "still.mp4,B").quality)
    assert quality[["usable", "faces", "still_faces"]].values.tolist() == [[1, 1, 1], [0, 0, 1]]
    assert quality.face_id[0] == 1
    assert quality.problem[0] == "face 0 is a still picture"


def test_without_a_log_a_recording_is_one_trial_of_its_condition(directory):
    rows = "P1_task.mp4,A,before,1", "P2_task.mp4,A,after,1", "P3_task.mp4,A,after,2"
    header = "path,participant,condition,visit"
    results = run_study(studies.write_manifest(directory / "s.csv", *rows, header=header))
    trials = select_au12(results.trials)
    assert trials.trial.tolist() == [1, 2, 3]
    assert trials.change.isna().all()
    assert trials.share_of_time.tolist() == pytest.approx([1 / 3] * 3, abs=0.03)
    groups = select_au12(results.conditions)[["condition", "visit"]].values.tolist()
    assert groups == [["before", "1"], ["after", "1"], ["after", "2"]]


def test_a_rerun_uses_the_cache_and_overwrites_nothing(directory, monkeypatch):
    manifest = studies.write_manifest(directory / "s.csv", "P1_task.mp4,1,,0-0.8,log.tsv")
    output_directory = directory / "out"
    run_wsau("study", manifest, "-o", output_directory)
    first_content = (output_directory / "trials.csv").read_bytes()
    monkeypatch.setattr(Analyzer, "measure", None)
    run_wsau("study", manifest, "-o", output_directory)
    assert not (output_directory / "earlier").exists()
    studies.write_bids_log(directory / "log.tsv", (3, 1, "late"))
    run_wsau("study", manifest, "-o", output_directory)
    assert {row["condition"] for row in read_rows(output_directory / "trials.csv")} == {"late"}
    (archived_path,) = output_directory.glob("earlier/*/trials.csv")
    assert archived_path.read_bytes() == first_content

    (directory / "report.html").write_text("the user's file")
    assert "exists already" in run_wsau("study", manifest, "-o", directory, status=2).stderr
    shutil.copy(directory / "log.tsv", directory / "trials.csv")
    studies.write_manifest(manifest, "P1_task.mp4,1,,,trials.csv")
    result = run_wsau("study", manifest, "-o", directory, "--overwrite", status=2)
    assert "is an input" in result.stderr


def test_user_text_is_escaped_in_every_output(directory):
    markup = "<script>$x^$ & _a"
    studies.write_bids_log(directory / "log.tsv", (1, 1, f"{markup}\x01"), (3, 1, "=1+1"))
    manifest = studies.write_manifest(
        directory / "s.csv", "P1_task.mp4,=cmd|<b>,log.tsv,@x", header="path,participant,trials,+v"
    )
    output_directory = directory / "out"
    run_wsau("study", manifest, "-o", output_directory)
    row = read_rows(output_directory / "conditions.csv")[-1]
    assert (row["participant"], row["condition"], row["'+v"]) == ("'=cmd|<b>", "'=1+1", "'@x")
    report = (output_directory / "report.html").read_text(encoding="utf-8")
    assert not re.search("<script|<b>", report)
    assert markup in read_svg_text(output_directory / "curves.svg")


def test_a_study_with_no_usable_row_writes_headers_and_the_cause(tmp_path):
    manifest = studies.write_manifest(tmp_path / "s.csv", "missing.mp4,A")
    output_directory = tmp_path / "out"
    run_wsau("study", manifest, "-o", output_directory, status=1)
    assert "No such file" in (output_directory / "report.html").read_text(encoding="utf-8")
    for name in ("trials", "conditions", "curves"):
        table = pd.read_csv(output_directory / f"{name}.csv")
        assert table.empty
        assert "mean_strength" in table


def test_a_cluster_and_processes_give_the_same_tables(directory):
    from distributed import LocalCluster

    rows = [f"P{n}_task.mp4,{n},,0-0.8,log.tsv" for n in (1, 2)]
    manifest = studies.write_manifest(directory / "s.csv", *rows)
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        run_wsau("study", manifest, "-o", directory / "a", "--scheduler", cluster.scheduler_address)
    run_wsau("clear-cache")
    run_wsau("study", manifest, "-o", directory / "b", "--workers", 4)
    for name in ("quality.csv", "trials.csv", "conditions.csv", "curves.csv"):
        assert (directory / "a" / name).read_bytes() == (directory / "b" / name).read_bytes()


def test_inconsistencies_between_rows_are_reported(directory):
    studies.write_bids_log(directory / "other.tsv", (1, 1, "Joy"), (1, 1, "Joy"))
    rows = "P1_task.mp4,A,0-1,log.tsv,3", "P2_task.mp4,a,0-1,other.tsv,", "P3_task.mp4,B,,,"
    header = "path,participant,rest,trials,start"
    results = run_study(studies.write_manifest(directory / "s.csv", *rows, header=header))
    first, second, third = results.quality["problem"]
    assert "is it start_s?" in first
    assert "A and a are" in first
    assert "Joy and joy are" in second
    assert "counts once" in second
    assert "no rest" in third
    assert "no condition" in third


def test_pandas_is_imported_only_when_a_study_runs(tmp_path):
    studies.write_manifest(tmp_path / "s.csv", "missing.mp4,A")
    code = """
import sys
import wsau_app
from wsau_app.cli import wsau
from wsau_app.core.paths import SAMPLE_IMAGE

for arguments in ["--help"], ["analyze", str(SAMPLE_IMAGE), "-o", "out.csv"]:
    try:
        wsau(arguments)
    except SystemExit as system_exit:
        assert not system_exit.code
wsau_app.analyze_table(SAMPLE_IMAGE)
assert "pandas" not in sys.modules
wsau_app.run_study("s.csv")
assert "pandas" in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, timeout=120)
