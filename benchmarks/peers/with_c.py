"""Builds and calls `limit.c`. It needs gcc and glibc."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

# gcc's tuning for AMD processors would leave the multiplications and additions of a sum apart.
FLAGS = """-O3 -march=native -mprefer-vector-width=512 --param=avoid-fma-max-bits=0 -fopenmp
    -fno-math-errno -fno-trapping-math"""


@functools.cache
def library():
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("limit.c"), f"{folder}/limit.so"
        command = ["gcc", *FLAGS.split(), "-shared", "-fPIC", source, "-o", built, "-lmvec", "-lm"]
        subprocess.run(command, check=True)
        return ctypes.CDLL(built)


def call(name, table, orders, scales, *more):
    losses = np.zeros((len(orders), len(scales)))
    arguments = (*orders.shape, table.shape[1], len(scales), table, orders, scales, *more, losses)
    library()[name](*(x.ctypes if isinstance(x, np.ndarray) else int(x) for x in arguments))
    return losses.T


ball = functools.partial(call, "ball")
logistic = functools.partial(call, "logistic")
