"""Parallel work on any ``concurrent.futures.Executor``, a Dask cluster's included."""

import math
import os
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, wait
from contextlib import contextmanager
from importlib import import_module
from itertools import islice

from fastasc.errors import DeviceError, InputError
from fastasc.extras import require_extra

MOST_AHEAD = 128
"""Tasks whose results are yet to be taken. So many workers are kept busy, and no more are held."""
_LARGEST_BATCH = 128
_SECONDS_TO_ANSWER = 5
_WHERE_TO_LOOK = "The cluster's logs say why."


def ordered_map[Item, Result](
    executor: Executor,
    function: Callable[[Item], Result],
    items: Iterable[Item],
    ahead: int = MOST_AHEAD,
) -> Generator[Result, None, None]:
    """Like ``executor.map``, but with at most ``ahead`` tasks under way.

    Any task's failure is raised at once. That, Ctrl-C or closing the generator cancels the tasks
    that have not begun. Warnings from other processes are given again here, in order.
    """
    futures: deque[Future[tuple[Result, list[Warning]]]] = deque()
    upcoming = iter(items)
    try:
        while True:
            for item in islice(upcoming, ahead - len(futures)):
                futures.append(executor.submit(_Task(function, item)))
            if not futures:
                return
            while not futures[0].done():
                wait([futures[0]], timeout=0.1)  # with none, it could sleep through a Ctrl-C
                for future in filter(Future.done, futures):
                    future.result()
            result, warned = futures.popleft().result()
            for warning in warned:
                warnings.warn(warning, stacklevel=2)
            yield result
    finally:
        for future in futures:
            future.cancel()


def batches_of[Item](items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """About as many batches as each has items, up to a size that repays its sending."""
    size = min(math.isqrt(len(items)) or 1, _LARGEST_BATCH)
    return (items[start : start + size] for start in range(0, len(items), size))


class _Task[Item, Result]:
    """A call that Dask cannot look into, or it would answer a repeated one with the old result."""

    __name__ = "fastasc"

    def __init__(self, function: Callable[[Item], Result], item: Item) -> None:
        self._function, self._item, self._token = function, item, os.urandom(16).hex()
        self._caller = _this_process()

    def __call__(self) -> tuple[Result, list[Warning]]:
        """The result, and the warnings that the caller has not seen."""
        if _this_process() == self._caller:
            return self._function(self._item), []
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            result = self._function(self._item)
        return result, [each.message for each in caught if isinstance(each.message, UserWarning)]

    def __dask_tokenize__(self) -> str:
        return self._token


def _this_process() -> tuple[str, int]:
    return os.uname().nodename, os.getpid()


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """The executor of the Dask scheduler at ``address``. Leaving drops the tasks that wait."""
    import asyncio  # slow to import, and only a cluster needs it
    import logging

    require_extra("dask", "distributed", "Jobs on a cluster")
    distributed = import_module("distributed")  # whose calls have no types
    logging.getLogger("distributed.client").disabled = True  # it logs what is raised here too

    async def greet() -> None:
        """A client that fails to connect hangs on some addresses, or holds up Ctrl-C."""
        distributed.comm.get_address_host_port(address)
        async with asyncio.timeout(_SECONDS_TO_ANSWER), distributed.rpc(address) as scheduler:
            await scheduler.identity()

    try:
        asyncio.run(greet())
        client = distributed.Client(address, timeout=_SECONDS_TO_ANSWER, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r}. "
            "Give the address that `dask scheduler` prints, as tcp://HOST:PORT."
        ) from error
    with client:
        if not client.nthreads():
            warnings.warn(f"{address} has no workers yet, so the job waits for one.", stacklevel=3)
        try:
            yield client.get_executor()
        except distributed.KilledWorker as error:
            raise DeviceError(
                f"Several workers died on one task, perhaps for lack of memory. {_WHERE_TO_LOOK}"
            ) from error
        except CancelledError as error:
            raise DeviceError(f"{address} is gone, or dropped the job. {_WHERE_TO_LOOK}") from error
