"""A program: for each line that it reads, each of its threads multiplies two square matrices."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

if __name__ == "__main__":
    threads, side = map(int, sys.argv[1:])
    operands = np.random.default_rng(0).random((3, threads, side, side), np.float32)
    with ThreadPoolExecutor(threads) as pool:
        for _ in sys.stdin:
            list(pool.map(np.matmul, *operands))
            print(flush=True)
