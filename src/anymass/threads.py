"""Choosing the number of threads, and running independent tasks in them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice

from anymass.errors import InputError

THREAD_COUNT_VARIABLE = "ANYMASS_THREADS"
# The environment variables in which batch systems state the number of cores of a job.
_BATCH_SYSTEM_VARIABLES = (
    "OMP_NUM_THREADS",  # HTCondor
    "SLURM_CPUS_PER_TASK",
    "NSLOTS",  # Grid Engine
    "LSB_DJOB_NUMPROC",  # LSF
    "PBS_NUM_PPN",
)
# The environment variables from which libraries take the size of their thread pools.
_LIBRARY_VARIABLES = (
    "OMP_NUM_THREADS",  # OpenMP and Arrow
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "ARROW_IO_THREADS",
    "NPROC",  # JAX
)


@cache
def get_thread_count() -> int:
    """Return the number of threads to use.

    This is `ANYMASS_THREADS` if that is set. Otherwise it is the smallest limit set by the batch
    system, the CPU affinity and the container's CPU quota.
    """
    if value := os.environ.get(THREAD_COUNT_VARIABLE):
        if not value.isdecimal() or int(value) < 1:
            raise InputError(f"{THREAD_COUNT_VARIABLE} must be a positive integer; got {value!r}.")
        return int(value)
    from joblib import cpu_count

    values = [os.environ.get(name, "") for name in _BATCH_SYSTEM_VARIABLES]
    batch_limits = [int(value) for value in values if value.isdecimal() and int(value)]
    return min([int(cpu_count()), *batch_limits])


def limit_libraries() -> None:
    """Apply the thread limit to the libraries that start thread pools of their own.

    The limit comes from `ANYMASS_THREADS` or the batch system. Call this function before importing
    NumPy, Numba, Arrow, JAX or XGBoost, because they read their settings only once.
    """
    # The matrices are small and are already processed in parallel, so BLAS threads do not help.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if any(os.environ.get(name) for name in (THREAD_COUNT_VARIABLE, *_BATCH_SYSTEM_VARIABLES)):
        os.environ.update(dict.fromkeys(_LIBRARY_VARIABLES, str(get_thread_count())))


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Yield `function(item)` for each of `items` in order, computed in a thread pool.

    This is faster than `map` only if `function` releases the GIL.
    """
    if len(items) < 2 or get_thread_count() == 1:
        yield from map(function, items)
        return
    executor = ThreadPoolExecutor(get_thread_count())
    try:
        yield from executor.map(function, items)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def prefetch_items[Item](iterable: Iterable[Item]) -> Iterator[Item]:
    """Yield the items of `iterable` in order, prefetching one item in a worker thread."""
    if get_thread_count() == 1:
        yield from iterable
        return
    iterator = iter(iterable)

    def fetch_next_item() -> list[Item]:
        """Return a list of the next item, or an empty list if `iterator` is exhausted."""
        return list(islice(iterator, 1))

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(fetch_next_item)
        while fetched := future.result():
            future = executor.submit(fetch_next_item)
            yield fetched[0]
