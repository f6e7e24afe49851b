"""Works on several recordings at once. NumPy, SciPy and writing files all let other threads run."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from cate_sweep.cores import usable_cores

_MAX_THREADS = 8
_MAX_BYTES = 2**30  # All threads together get at most this much input, since each makes a few copies of its share.


def in_threads[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], item_bytes: int
) -> Iterator[Result]:
    """Yields each item's result in order, working only as far ahead as there are threads.

    `item_bytes` is the size of the largest item. The larger it is, the fewer threads there are.
    """
    cores = usable_cores()
    threads = max(1, min(cores, _MAX_THREADS, _MAX_BYTES // max(item_bytes, 1)))
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
