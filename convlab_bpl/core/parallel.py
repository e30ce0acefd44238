"""Thread parallelism. Callers partition work independently of the thread count, for determinism."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from typing import TypeVar

from threadpoolctl import threadpool_limits

from convlab_bpl.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

_WINDOW_SIZE = 128
# The thread pool, which is None for one thread, and the thread count.
_POOL: ContextVar[tuple[ThreadPoolExecutor | None, int]] = ContextVar("pool", default=(None, 1))


def resolve_thread_count(threads: int | None) -> int:
    """Return `threads`, or if it is None, the number of cores available to this process."""
    if threads is None:
        from joblib import cpu_count  # slow to import

        return int(cpu_count())
    if threads < 1:
        raise InputError(f"threads = {threads}: expected 1 or more")
    return threads


@contextmanager
def use_threads(thread_count: int) -> Iterator[None]:
    """Run `parallel_for` and `parallel_map` on `thread_count` threads within the block.

    BLAS and torch, if loaded, are limited to one thread, because their summation order depends on
    their thread count.
    """
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        pool = stack.enter_context(ThreadPoolExecutor(thread_count)) if thread_count > 1 else None
        stack.callback(_POOL.reset, _POOL.set((pool, thread_count)))
        yield


def parallel_for(function: Callable[[T], object], items: Sequence[T]) -> None:
    """Call `function` on a few `items` of similar cost, using the calling thread too.

    This runs once per minibatch, so it cannot use joblib, which polls for results every 10 ms.
    """
    pool, thread_count = _POOL.get()
    stride = min(thread_count, len(items)) or 1

    def process_items(offset: int) -> None:
        for item in items[offset::stride]:
            function(item)

    futures = [pool.submit(process_items, offset) for offset in range(1, stride)] if pool else []
    process_items(0)
    for future in futures:
        future.result()


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, but in threads. At most `_WINDOW_SIZE` items are in memory at once."""
    _, thread_count = _POOL.get()
    if thread_count == 1:
        yield from map(function, items)
        return
    from joblib import Parallel, delayed

    tasks = map(delayed(function), items)
    # joblib dispatches tasks however many results are unread, so each call gets a bounded window.
    with Parallel(thread_count, "threading", return_as="generator", batch_size=1) as parallel:
        for first_task in tasks:
            yield from parallel(chain([first_task], islice(tasks, _WINDOW_SIZE - 1)))


def split_range(size: int, count: int) -> list[slice]:
    """Split `range(size)` into `count` consecutive slices whose lengths differ by at most 1."""
    return [slice(size * index // count, size * (index + 1) // count) for index in range(count)]
