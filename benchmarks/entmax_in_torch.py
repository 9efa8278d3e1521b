"""The `entmax` package's side of `entmax.py`, which runs this in an interpreter that has PyTorch.

Each pickled job on standard input is answered with the results and the time at the best setting.
"""

import pickle
import sys
import timeit
from functools import partial

import entmax
import torch


def value_and_gradients(normalize, x, cotangent, *parameters):
    p = normalize(x, *parameters)
    return p, *torch.autograd.grad(p, [x, *parameters], cotangent)


def answer(x, cotangent, *alpha):
    x, *alpha = (torch.tensor(array, requires_grad=True) for array in (x, *alpha))
    settings = (
        [entmax.entmax_bisect] if alpha else [partial(entmax.entmax15, k=k) for k in (None, 64)]
    )
    times = []
    for threads in {1, ALL_THREADS}:
        torch.set_num_threads(threads)
        for normalize in settings:
            job = partial(value_and_gradients, normalize, x, torch.tensor(cotangent), *alpha)
            times.append(timeit.timeit(job, number=1))
            calls = min(int(0.1 / times[-1]), 200)
            times += timeit.repeat(job, number=1, repeat=calls)
    return [result.detach().numpy() for result in job()], min(times)


ALL_THREADS = torch.get_num_threads()
while sys.stdin.buffer.peek():
    pickle.dump(answer(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    sys.stdout.buffer.flush()
