"""Batches never lose, overwrite or mix results, even when they fail or are interrupted."""

import errno
import os
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import cv2
import psutil
import pytest
from distributed import LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from tests.support import scenes
from tests.support.commands import WSAU_COMMAND, read_rows, run_wsau, run_wsau_process, wait_until
from wsau_app import Analyzer, ExportOptions, analyze_video, load_model
from wsau_app.batch.executors import run_jobs
from wsau_app.batch.plan import create_plan
from wsau_app.core.concurrency import create_thread_pool
from wsau_app.core.paths import SAMPLE_IMAGE, get_cache_directory

resource = pytest.importorskip("resource", reason="these tests use POSIX signals and limits")


VIDEO_COUNT = 4


@pytest.fixture(scope="module")
def video_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("videos")
    frames = (
        scenes.render_scene(scenes.create_smiling_person(x=200 + index % 200))
        for index in range(400)
    )
    content = scenes.write_video(directory / "0.mp4", frames).read_bytes()
    # Empty `free` boxes change the hash: an exact copy would be a cache hit and finish instantly.
    for index in range(1, VIDEO_COUNT):
        (directory / f"{index}.mp4").write_bytes(content + b"\0\0\0\x08free" * index)
    return directory


@pytest.fixture(scope="module")
def expected_tables(video_directory, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("expected")
    environment = {**os.environ, "WSAU_CACHE_DIR": str(output_directory / "cache")}
    run_wsau_process("analyze", video_directory, "-o", output_directory, env=environment)
    tables = read_tables(output_directory)
    assert len(tables) == VIDEO_COUNT
    return tables


def read_tables(directory):
    return {path.name: path.read_text() for path in directory.glob("*.csv")}


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def list_staged_tables(directory):
    return [path for path in directory.glob(".*.part") if ".csv" in path.name]


def list_hidden_files(directory):
    return list(directory.glob(".*"))


def start_wsau(*arguments):
    def restore_sigint():  # a shell's background jobs inherit SIG_IGN
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [*WSAU_COMMAND, *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore_sigint)


def list_child_processes(process):
    return psutil.Process(process.pid).children()


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def run_failing_job(plan, **options):
    """Run the only job of `plan`, and return its only problem."""
    ((_, messages),) = run_jobs(plan.jobs, **options)
    (problem,) = messages.problems
    return problem


def test_inputs_with_the_same_name_get_distinct_tables(clip, tmp_path):
    videos = [tmp_path / name for name in ("a/x.mp4", "b/x.mp4", "x.mov", "c/a/X.mp4")]
    for path in videos:
        path.parent.mkdir(exist_ok=True, parents=True)
        shutil.copy(clip, path)
    run_wsau("analyze", *videos, videos[0], SAMPLE_IMAGE, "-o", tmp_path / "out")
    tables = list((tmp_path / "out").glob("*.csv"))
    assert len({table.name.casefold() for table in tables}) == 5
    sources = [read_rows(table)[0]["source"] for table in tables]
    assert sorted(sources) == sorted(map(str, [*videos, SAMPLE_IMAGE]))


@pytest.mark.parametrize("name", ["a.csv", "a.events.csv", "a.wsau.json"])
def test_existing_file_is_replaced_only_with_overwrite(clip, tmp_path, name):
    (tmp_path / name).write_text("existing")
    command = "analyze", clip, "-o", tmp_path / "a.csv", "--events"
    assert f"{name}: exists already" in run_wsau(*command, status=2).stderr
    assert read_files(tmp_path) == {name: b"existing"}
    run_wsau(*command, "--overwrite")
    assert (tmp_path / name).read_text() != "existing"


def test_conflicts_are_all_listed_and_overwrite_removes_stale_companions(clip, tmp_path):
    run_wsau("analyze", clip, "-o", tmp_path / "a.csv", "--events", "--elan")
    result = run_wsau("analyze", clip, "-o", tmp_path / "a.csv", "--events", status=2)
    assert "and so do a.wsau.json, a.events.csv" in result.stderr
    run_wsau("analyze", SAMPLE_IMAGE, "-o", tmp_path / "a.csv", "--overwrite")
    assert sorted(os.listdir(tmp_path)) == ["a.csv", "a.wsau.json"]


def test_input_is_never_overwritten(clip, tmp_path):
    video = shutil.copy(clip, tmp_path / "a.annotated.mp4")
    run_wsau("analyze", video, "-o", tmp_path / "a.csv", "--video", "--overwrite", status=2)
    run_wsau("calibrate", video, "-o", video, "--overwrite", status=2)
    assert video.read_bytes() == clip.read_bytes()

    model = tmp_path / "b.wsau.json"
    load_model().save(model)
    run_wsau("analyze", clip, "-o", tmp_path / "b.csv", "--model", model, "--overwrite", status=2)
    assert load_model(model).sha256 == load_model().sha256


def test_failed_overwrite_keeps_the_old_table(tmp_path):
    (tmp_path / "a.csv").write_text("existing")
    (tmp_path / "bad.mp4").write_text("not a video")
    run_wsau("analyze", tmp_path / "bad.mp4", "-o", tmp_path / "a.csv", "--overwrite", status=1)
    assert (tmp_path / "a.csv").read_text() == "existing"


@pytest.mark.parametrize("options", [("--model", "paper"), ("--top-k", 3), ("--max-faces", 1)])
def test_output_directory_rejects_different_settings(clip, tmp_path, options):
    run_wsau("analyze", SAMPLE_IMAGE, "-o", tmp_path)
    result = run_wsau("analyze", clip, "-o", tmp_path, *options, status=2)
    assert "pictures.csv: was made with another model or other options" in result.stderr
    assert list(read_tables(tmp_path)) == ["pictures.csv"]


def test_table_is_not_reused_for_another_file_with_the_same_name(clip, tmp_path):
    run_wsau("analyze", clip, "-o", tmp_path / "out")
    other_video = shutil.copy(clip, tmp_path / clip.name)
    result = run_wsau("analyze", other_video, "-o", tmp_path / "out", status=1)
    assert "other input files" in result.stderr
    assert read_rows(tmp_path / "out" / "clip.mp4.csv")[0]["source"] == str(clip)


def test_video_is_not_exported_twice_after_adding_a_file_with_the_same_name(clip, tmp_path):
    run_wsau("analyze", clip, "-o", tmp_path / "out")
    other_video = shutil.copy(clip, tmp_path / clip.name)
    run_wsau("analyze", clip, other_video, "-o", tmp_path / "out")
    sources = [read_rows(table)[0]["source"] for table in (tmp_path / "out").glob("*.csv")]
    assert sorted(sources) == sorted([str(clip), str(other_video)])


@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("workers", [2, 4])
def test_interrupted_batch_resumes(
    video_directory, expected_tables, tmp_path, stop_signal, workers
):
    command = "analyze", video_directory, "-o", tmp_path, "--workers", workers
    with start_wsau(*command) as process:
        wait_until(lambda: read_tables(tmp_path) and list_staged_tables(tmp_path))
        children = list_child_processes(process)
        process.send_signal(stop_signal)
        assert "Traceback" not in process.stderr.read()
    if stop_signal == signal.SIGINT:
        assert process.returncode == 130
        assert list_hidden_files(tmp_path) == []
    wait_until(lambda: not any(map(is_alive, children)))
    finished_tables = read_tables(tmp_path)
    assert 0 < len(finished_tables) < VIDEO_COUNT
    assert finished_tables.items() <= expected_tables.items()

    def read_modification_times():
        return {name: (tmp_path / name).stat().st_mtime_ns for name in finished_tables}

    modification_times = read_modification_times()
    run_wsau(*command)
    assert read_tables(tmp_path) == expected_tables
    assert read_modification_times() == modification_times
    assert list_hidden_files(tmp_path) == []


@pytest.mark.parametrize("command", ["analyze", "study"])
@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_during_inference_leaves_no_temporary_files(
    actor_videos, tmp_path, command, stop_signal
):
    manifest = tmp_path / "study.csv"
    manifest.write_text(
        "path,participant\n" + "".join(f"{path},{path.stem}\n" for path in actor_videos)
    )
    inputs = actor_videos if command == "analyze" else [manifest]
    output_directory = tmp_path / "out"
    with start_wsau(command, *inputs, "-o", output_directory) as process:
        wait_until(lambda: len(list(get_cache_directory().rglob("*.wsau-cache"))) >= 2)
        process.send_signal(stop_signal)
        assert process.stderr.read().endswith("wsau: interrupted\n")
    assert process.returncode == 130
    assert list_hidden_files(output_directory) == []
    assert list(get_cache_directory().rglob("*.*.wsau-cache")) == []


@pytest.mark.parametrize("delay_s", [0.02, 0.15])
def test_ctrl_c_in_a_terminal_during_worker_start_up(video_directory, tmp_path, delay_s):
    with start_wsau("analyze", video_directory, "-o", tmp_path, "--workers", 4) as process:
        wait_until(lambda: len(list_child_processes(process)) >= 2)
        time.sleep(delay_s)  # selects how far into the workers' start-up the signal arrives
        # A terminal signals the whole foreground process group.
        for group_member in [psutil.Process(process.pid), *list_child_processes(process)]:
            group_member.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert os.listdir(tmp_path) == []


def test_jobs_of_a_killed_worker_process_are_retried(video_directory, expected_tables, tmp_path):
    with start_wsau("analyze", video_directory, "-o", tmp_path, "--workers", 4) as process:
        wait_until(lambda: len(list_staged_tables(tmp_path)) == 2)
        worker = max(list_child_processes(process), key=lambda child: child.memory_info().rss)
        worker.kill()
        assert process.wait(120) == 0
    assert read_tables(tmp_path) == expected_tables


def test_cluster_that_loses_a_worker_writes_the_same_tables(
    video_directory, expected_tables, tmp_path
):
    command = "analyze", video_directory, "-o", tmp_path
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        start_wsau(*command, "--scheduler", cluster.scheduler_address) as process,
    ):
        wait_until(lambda: len(list_staged_tables(tmp_path)) == 2)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        assert process.wait(120) == 0, process.stderr.read()
    assert read_tables(tmp_path) == expected_tables
    assert list_hidden_files(tmp_path) == []


@pytest.mark.parametrize(("max_bytes", "options"), [(8000, []), (26_000, ["--video"])])
def test_full_disk_leaves_no_table(clip, tmp_path, max_bytes, options):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))

    command = "analyze", clip, "-o", tmp_path / "a.csv", *options
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    result = run_wsau_process(*command, preexec_fn=limit_file_size, env=environment)
    assert result.returncode == 1
    assert "a.csv: File too large" in result.stderr
    assert "Traceback" not in result.stderr
    assert os.listdir(tmp_path) == []


def test_closed_stdout_pipe_is_not_an_error(video_directory):
    command = [*WSAU_COMMAND, "analyze", str(video_directory), "-o", "-"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline().startswith("source,")
        process.stdout.close()
        assert "Error" not in process.stderr.read()
        assert process.wait(60) == 0


def test_second_run_skips_a_table_that_is_being_written(video_directory, expected_tables, tmp_path):
    video = video_directory / "0.mp4"
    with start_wsau("analyze", video, "-o", tmp_path, "--elan") as first_process:
        wait_until(lambda: list_staged_tables(tmp_path))
        first_process.send_signal(signal.SIGSTOP)
        second_result = run_wsau("analyze", video, SAMPLE_IMAGE, "-o", tmp_path, status=1)
        first_process.send_signal(signal.SIGCONT)
        assert "0.mp4.csv: another run of wsau is writing it" in second_result.stderr
        assert first_process.wait(60) == 0
    assert read_tables(tmp_path)["0.mp4.csv"] == expected_tables["0.mp4.csv"]
    assert (tmp_path / "0.mp4.eaf").exists()


@pytest.mark.parametrize("output_name", ["", "a.csv"])
def test_job_does_not_replace_a_table_written_after_planning(clip, tmp_path, output_name):
    plan = create_plan([clip], tmp_path / output_name, Analyzer(), ExportOptions(top_k=2))
    run_wsau("analyze", clip, "-o", tmp_path / output_name, "--elan")
    expected_files = read_files(tmp_path)
    assert "exists already" in run_failing_job(plan)
    assert read_files(tmp_path) == expected_files


def test_concurrent_runs_do_not_mix_settings_in_one_directory(clip, tmp_path):
    plan = create_plan([clip], tmp_path, Analyzer(), ExportOptions(top_k=2))
    run_wsau("analyze", SAMPLE_IMAGE, "-o", tmp_path)
    assert "other options (top_k)" in run_failing_job(plan)
    assert list(read_tables(tmp_path)) == ["pictures.csv"]


def test_file_created_during_a_job_is_not_replaced(clip, tmp_path):
    plan = create_plan([clip], tmp_path / "a.csv", Analyzer(), ExportOptions(elan=True))
    problem = run_failing_job(plan, progress=lambda _: (tmp_path / "a.eaf").write_text("existing"))
    assert f"the new results are in {tmp_path / 'a (new)'}" in problem
    assert read_files(tmp_path) == {"a.eaf": b"existing"}
    assert len(read_rows(tmp_path / "a (new)" / "a.csv")) == 60


@pytest.mark.parametrize("locked_name", ["a.csv", "a.events.csv", "a.eaf", "a.wsau.json"])
def test_locked_file_preserves_both_old_and_new_results(clip, tmp_path, monkeypatch, locked_name):
    command = "analyze", clip, "-o", tmp_path / "a.csv", "--events"
    run_wsau(*command, "--elan")
    expected_files = read_files(tmp_path)

    def simulate_windows_lock(file_operation):
        def raise_if_locked(*paths):
            if tmp_path / locked_name in map(Path, paths):
                raise PermissionError(errno.EACCES, "In use by another program", locked_name)
            return file_operation(*paths)

        return raise_if_locked

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, simulate_windows_lock(getattr(os, name)))
    result = run_wsau(*command, "--top-k", 1, "--overwrite", status=1)
    assert f"{locked_name}: In use by another program. Nothing was replaced" in result.stderr
    assert read_files(tmp_path) == expected_files
    assert sorted(read_files(tmp_path / "a (new)")) == ["a.csv", "a.events.csv", "a.wsau.json"]
    assert len(read_rows(tmp_path / "a (new)" / "a.csv")) == 60


def test_one_worker_starts_no_thread_and_restores_library_thread_limits(clip):
    opencv_thread_count = cv2.getNumThreads()
    library_pools = threadpool_info()
    python_thread_count = threading.active_count()
    observed_counts = {threading.active_count() for _ in analyze_video(clip, workers=1)}
    assert observed_counts == {python_thread_count}
    assert cv2.getNumThreads() == opencv_thread_count
    assert threadpool_info()[: len(library_pools)] == library_pools


@given(st.integers(1, 4), st.lists(st.integers(0, 9), max_size=40))
def test_thread_pool_preserves_order_and_yields_all_items_before_an_error(thread_count, numbers):
    def yield_then_raise():
        yield from numbers
        raise KeyError

    prefetched = []
    with create_thread_pool(thread_count) as pool:
        assert list(pool.map_ordered(abs, numbers)) == numbers
        assert pool.map_urgent(abs, numbers) == numbers
        with pytest.raises(KeyError):
            prefetched.extend(pool.prefetch(yield_then_raise(), lambda number: number / 10))
    assert prefetched == numbers


def test_short_videos_give_the_same_tables_in_parallel_and_in_sequence(tmp_path):
    for index in range(8):
        image = scenes.render_scene(scenes.create_smiling_person(x=300 + index))
        scenes.write_video(tmp_path / "in" / f"{index}.mp4", [image] * 3)
    for workers in (1, 2):
        run_wsau("clear-cache")
        run_wsau("analyze", tmp_path / "in", "-o", tmp_path / str(workers), "--workers", workers)
    sequential_tables = read_tables(tmp_path / "1")
    assert len(sequential_tables) == 8
    assert read_tables(tmp_path / "2") == sequential_tables
