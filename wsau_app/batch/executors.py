"""Runs the jobs of a batch: in this thread, in threads, in processes or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    as_completed,
    wait,
)
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, Protocol

from wsau_app.core.concurrency import MAX_THREADS, configure_process, get_core_count
from wsau_app.core.errors import InstallError, WsauError
from wsau_app.core.progress import CancelledError, ProgressCallback, ProgressUpdate, ignore_progress

THREADS_PER_JOB = 2
_POLL_INTERVAL_S = 0.2
_CONNECT_TIMEOUT_S = 15

_shared_progress: Any = None
"""In a worker process: each job's completed fraction, followed by a flag that cancels all jobs."""


class BatchJob[Result](Protocol):
    """A self-contained unit of work, which can be sent to another process or machine."""

    @property
    def size(self) -> int:
        """The size of the input in bytes."""

    def run(self, workers: int | None, progress: Callable[[float], None]) -> Result:
        """`progress` receives the completed fraction. Bad input is returned, not raised."""

    def create_failed_result(self, cause: str) -> Result:
        """The result to use if the worker returned none."""


type JobResults[Result] = Generator[tuple[int, Result]]
"""Each job's index in the batch and its result, in order of completion."""
type JobProgressCallback = Callable[[int, float], None]
"""Receives a job's index in the batch and its completed fraction."""


def run_jobs[Result](
    jobs: Sequence[BatchJob[Result]],
    workers: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
    job_progress: JobProgressCallback | None = None,
    processes: bool = True,
) -> JobResults[Result]:
    if not jobs:
        return
    fractions = [0.0] * len(jobs)
    total_bytes = sum(job.size for job in jobs)
    completed_bytes = 0.0

    def report_progress(index: int, fraction: float) -> None:
        nonlocal completed_bytes
        completed_bytes += (fraction - fractions[index]) * jobs[index].size
        fractions[index] = fraction
        if job_progress:
            job_progress(index, fraction)
        progress(ProgressUpdate("Analysing", min(1, completed_bytes / total_bytes), 1))

    # One video's threads scale to only a few cores, so more cores run several videos in parallel.
    core_count = workers or get_core_count()
    process_count = min(len(jobs), core_count // THREADS_PER_JOB) if processes else 1
    if scheduler:
        results = _run_on_cluster(jobs, scheduler, report_progress)
    elif process_count > 1:
        jobs_by_index = dict(enumerate(jobs))
        thread_count = core_count // process_count
        results = _run_in_processes(jobs_by_index, process_count, thread_count, report_progress)
    else:
        results = _run_locally(jobs, core_count, report_progress)
    with closing(results):
        for index, result in results:
            report_progress(index, 1)
            yield index, result


def _run_locally[Result](
    jobs: Sequence[BatchJob[Result]], core_count: int, progress: JobProgressCallback
) -> JobResults[Result]:
    """Run large jobs in sequence on all cores, then small jobs in parallel on one thread each."""
    thread_count = min(core_count, MAX_THREADS)
    total_bytes = sum(job.size for job in jobs)
    max_small_job_bytes = total_bytes / (3 * thread_count) if thread_count > 1 else 0
    small_jobs = {index: job for index, job in enumerate(jobs) if job.size <= max_small_job_bytes}
    if len(small_jobs) < 2 * thread_count:
        small_jobs = {}
    for index, job in enumerate(jobs):
        if index not in small_jobs:
            yield index, job.run(core_count, partial(progress, index))
    yield from _run_in_threads(small_jobs, thread_count, progress)


def _run_in_threads[Result](
    jobs: dict[int, BatchJob[Result]], thread_count: int, progress: JobProgressCallback
) -> JobResults[Result]:
    cancelled = threading.Event()
    progress_lock = threading.Lock()

    def run_job(index: int) -> Result:
        def report_progress(fraction: float) -> None:
            if cancelled.is_set():
                raise CancelledError
            with progress_lock:
                progress(index, fraction)

        return jobs[index].run(1, report_progress)

    pool = ThreadPoolExecutor(thread_count, "jobs")
    try:
        index_by_future = {pool.submit(run_job, index): index for index in jobs}
        for future in as_completed(index_by_future):
            yield index_by_future.pop(future), future.result()
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def _run_in_processes[Result](
    jobs: dict[int, BatchJob[Result]],
    process_count: int,
    thread_count: int,
    progress: JobProgressCallback,
) -> JobResults[Result]:
    context = multiprocessing.get_context("spawn")  # a fork would copy locks that threads hold
    shared_progress = context.RawArray("d", max(jobs) + 2)
    pool = ProcessPoolExecutor(process_count, context, _initialize_worker, (shared_progress,))
    crashed_indices = []
    try:
        largest_first = sorted(jobs, key=lambda index: -jobs[index].size)
        with _block_sigint():
            index_by_future = {
                pool.submit(_run_worker_job, jobs[index], thread_count, index): index
                for index in largest_first
            }
        while index_by_future:
            completed = wait(index_by_future, _POLL_INTERVAL_S, FIRST_COMPLETED).done
            for future, index in list(index_by_future.items()):
                if future not in completed:
                    if future.running():
                        progress(index, shared_progress[index])
                    continue
                del index_by_future[future]
                if isinstance(future.exception(), BrokenProcessPool):
                    crashed_indices.append(index)
                else:
                    yield index, future.result()
    finally:
        shared_progress[-1] = 1
        pool.shutdown(cancel_futures=True)
    # A crashed worker breaks the whole pool. Bisecting the unfinished jobs isolates the cause.
    if len(jobs) == len(crashed_indices) == 1:
        (index,) = crashed_indices
        cause = "the process analysing it was killed or crashed"
        yield index, jobs[index].create_failed_result(cause)
    else:
        for half in filter(None, (crashed_indices[::2], crashed_indices[1::2])):
            retried_jobs = {index: jobs[index] for index in half}
            retry_process_count = min(process_count, len(half))
            yield from _run_in_processes(retried_jobs, retry_process_count, thread_count, progress)


@contextmanager
def _block_sigint() -> Iterator[None]:
    """Workers spawned here inherit the signal mask, which protects them until they set SIG_IGN."""
    if sys.platform == "win32":
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _initialize_worker(shared_progress: Any) -> None:
    global _shared_progress
    _shared_progress = shared_progress
    configure_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles it and sets the cancel flag
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_worker_job[Result](job: BatchJob[Result], thread_count: int, index: int) -> Result:
    def report_progress(fraction: float) -> None:
        _shared_progress[index] = fraction
        if _shared_progress[-1]:
            raise CancelledError

    return job.run(thread_count, report_progress)


def _run_on_cluster[Result](
    jobs: Sequence[BatchJob[Result]], scheduler: str, progress: JobProgressCallback
) -> JobResults[Result]:
    try:
        import distributed
    except ImportError:
        raise InstallError(
            "--scheduler needs Dask: install wsau with its [cluster] extra"
        ) from None
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise WsauError(f"{scheduler}: cannot connect to a Dask scheduler ({error})") from None
    with client:
        progress(0, 0)
        # Dask retries a job whose worker dies. That is safe: a job commits its files at its end.
        index_by_future = {
            client.submit(_run_cluster_job, job, pure=False, priority=job.size): index
            for index, job in enumerate(jobs)
        }
        for future in distributed.as_completed(index_by_future, loop=client.loop):
            index = index_by_future.pop(future)  # dropping it frees the result on the cluster
            try:
                result = future.result()
            except Exception as error:
                result = jobs[index].create_failed_result(f"failed on the cluster ({error})")
            yield index, result


def _run_cluster_job[Result](job: BatchJob[Result]) -> Result:
    return job.run(1, lambda _: None)
