"""A Dask cluster as an executor. Only this module imports ``distributed``."""

import asyncio
import logging
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

from fastasc.errors import DeviceError, InputError
from fastasc.extras import require_extra

_SECONDS_TO_ANSWER = 5
_WHERE_TO_LOOK = "The cluster's logs say why."


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """On leaving, the cluster drops whatever has not begun."""
    require_extra("dask", "distributed", "Jobs on a cluster")
    distributed = import_module("distributed")  # whose calls have no types
    logging.getLogger("distributed.client").disabled = True  # it logs what is raised here too
    try:
        asyncio.run(_greet(distributed, address))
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


async def _greet(distributed: ModuleType, address: str) -> None:
    """A client that fails to connect hangs on some addresses, and holds up Ctrl-C on others."""
    distributed.comm.get_address_host_port(address)
    async with asyncio.timeout(_SECONDS_TO_ANSWER), distributed.rpc(address) as scheduler:
        await scheduler.identity()
