"""The two ways in which a peer can use a CPU's cores. Each is a ``map``."""

from concurrent.futures import ThreadPoolExecutor

import torch
from threadpoolctl import threadpool_limits

from fastasc.backend.cpu.machine import Machine

THREADS = Machine().threads


def _use_one_core() -> None:
    """Both limits hold for the calling thread alone."""
    torch.set_num_threads(1)
    threadpool_limits(1, "openmp")


torch.set_num_threads(THREADS)
torch.get_num_threads()  # settles this thread's count before the pool changes the default
OWN, SPLIT = "its own threads", "split among threads"
WAYS = {OWN: map, SPLIT: ThreadPoolExecutor(THREADS, initializer=_use_one_core).map}
