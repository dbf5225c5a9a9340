"""The thread pool, and the process-wide settings that keep libraries from competing with it."""

import gc
import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

MAX_THREADS = 8  # more threads only contend for the GIL

_PENDING_TASKS_PER_WORKER = 4
_THREAD_COUNT_VARIABLES = "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"

# Shared by all overlapping `limit_library_threads` blocks.
_limit_lock = threading.RLock()
_active_limits = ExitStack()
_limit_block_count = 0


def configure_process() -> None:
    """Set up a process that wsau owns. Call it once, on the main thread, before any work."""
    os.environ.update(dict.fromkeys(_THREAD_COUNT_VARIABLES, "1"))
    # Pillow warns from 89 megapixels, below the limit that `read_image` enforces.
    warnings.filterwarnings("ignore", message="Image size .* could be decompression bomb")
    gc.set_threshold(20_000)  # at the default, the collector keeps rescanning all module objects


@contextmanager
def limit_library_threads() -> Iterator[None]:
    """Limit BLAS and OpenCV to one thread, as their idle threads busy-wait. Blocks may overlap."""
    global _limit_block_count
    with _limit_lock:
        _limit_block_count += 1
        is_limited = all(os.environ.get(name) == "1" for name in _THREAD_COUNT_VARIABLES)
        if _limit_block_count == 1 and not is_limited:
            import cv2
            from threadpoolctl import threadpool_limits

            _active_limits.enter_context(threadpool_limits(1, "blas"))
            _active_limits.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
    try:
        yield
    finally:
        with _limit_lock:
            _limit_block_count -= 1
            if not _limit_block_count:
                _active_limits.close()


def get_core_count() -> int:
    """Count the cores that this process may use; under SLURM, fewer than the machine has."""
    return os.process_cpu_count() or 1


@contextmanager
def create_thread_pool(workers: int | None = None) -> Iterator[ThreadPool]:
    """On exit, running tasks are awaited and queued tasks are dropped."""
    pool = ThreadPool(min(workers or get_core_count(), MAX_THREADS))
    threads = [threading.Thread(target=pool.run_worker, daemon=True) for _ in range(pool.size - 1)]
    with limit_library_threads():
        try:
            for thread in threads:
                thread.start()
            yield pool
        finally:
            pool.close()
            for thread in threads:
                if thread.is_alive():  # an interrupt may have come before it started
                    thread.join()


@dataclass(eq=False, slots=True)
class _Task:
    function: Callable[[], Any]
    is_done: bool = False
    result: Any = None
    error: BaseException | None = None


class ThreadPool:
    """`size` threads, including the calling thread, which runs queued tasks while it waits.

    So a pool occupies at most `size` cores, and a pool of size 1 starts no thread.
    """

    def __init__(self, size: int = 1) -> None:
        self.size = size
        self._queued_tasks: deque[_Task] = deque()
        self._condition = threading.Condition()
        self._is_closed = False

    def submit[Result](
        self, function: Callable[[], Result], urgent: bool = False
    ) -> Callable[[], Result]:
        """Queue `function`, first if `urgent`. Return a callable that waits for its result."""
        task = _Task(function)
        with self._condition:
            if urgent:
                self._queued_tasks.appendleft(task)
            else:
                self._queued_tasks.append(task)
            self._condition.notify()
        return partial(self._wait_for_result, task)

    def map_urgent[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Process `items` ahead of all queued tasks, the first on the calling thread."""
        futures = [self.submit(partial(function, item), urgent=True) for item in items[1:]]
        return [*map(function, items[:1]), *(future() for future in futures)]

    def map_ordered[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Like `map`, with a bounded number of results computed ahead of the consumer."""
        futures: deque[Callable[[], Result]] = deque()
        for item in items:
            futures.append(self.submit(partial(function, item)))
            if len(futures) > _PENDING_TASKS_PER_WORKER * (self.size - 1):
                yield futures.popleft()()
        while futures:
            yield futures.popleft()()

    def prefetch[Item](
        self, items: Iterator[Item], get_weight: Callable[[Item], float]
    ) -> Iterator[Item]:
        """Yield `items`, producing them one batch ahead of the consumer."""
        read_batch = partial(next, batch_by_weight(items, get_weight), None)
        future = self.submit(read_batch, urgent=True)
        while batch := future():
            future = self.submit(read_batch, urgent=True)
            yield from batch

    def run_worker(self) -> None:
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._queued_tasks or self._is_closed)
                if self._is_closed:
                    return
                task = self._queued_tasks.popleft()
            self._run_task(task)

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()

    def _wait_for_result(self, task: _Task) -> Any:
        while not task.is_done:
            with self._condition:
                self._condition.wait_for(lambda: task.is_done or self._queued_tasks)
                if task.is_done:
                    break
                next_task = task if task in self._queued_tasks else self._queued_tasks[0]
                self._queued_tasks.remove(next_task)
            self._run_task(next_task)
        if task.error:
            raise task.error
        return task.result

    def _run_task(self, task: _Task) -> None:
        try:
            task.result = task.function()
        except Exception as error:
            task.error = error
        with self._condition:
            task.is_done = True
            self._condition.notify_all()


def batch_by_weight[Item](
    items: Iterable[Item], get_weight: Callable[[Item], float]
) -> Iterator[list[Item]]:
    """Yield batches with a total weight of at least 1.

    The last batch may weigh less. If `items` raises, that batch is yielded before the error.
    """
    batch: list[Item] = []
    weight = 0.0
    try:
        for item in items:
            batch.append(item)
            weight += get_weight(item)
            if weight >= 1:
                yield batch
                batch = []
                weight = 0.0
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
