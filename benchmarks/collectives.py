"""Time `all_reduce` beside a bare MPI call on the same array.

python -m oarlock.distributed.launch --nproc_per_node 2 benchmarks/collectives.py
"""

from __future__ import annotations

import functools
import timeit

import numpy as np
from mpi4py import MPI

import oarlock as paddle
from oarlock import distributed

if __name__ == "__main__":
    distributed.init_parallel_env()
    for size in (1, 2**18, 2**22):
        ours = functools.partial(distributed.all_reduce, paddle.zeros([size]))
        bare = functools.partial(MPI.COMM_WORLD.Allreduce, MPI.IN_PLACE, np.zeros(size, "float32"))
        first, second = (min(timeit.repeat(call, number=1, repeat=100)) for call in (ours, bare))
        if distributed.get_rank() == 0:
            print(f"{4 * size:9} bytes: {first * 1e6:7.0f} us, bare MPI {second * 1e6:7.0f} us")
