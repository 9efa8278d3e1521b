"""The weights of the cycles in `kernels/cumulant_correction.py`.

That series converges slowly when correlations are strong. So the weights are fitted, on simulated
covariances, to stand in for the terms that are left out too. To fit them again, run
`python benchmarks/probit_accuracy.py --fit`.
"""

from collections import defaultdict

import numpy as np

WEIGHTS: dict[tuple[int, ...], float] = {
    (3, 0): 0.08759,
    (4, 0): 0.03095,
    (5, 0): 0.00696,
    (1, 2, 2): 0.06034,
    (2, 2, 3): 0.07091,
    (3, 3, 0): 0.01174,
    (1, 2, 3, 2): 0.06641,
}


def list_edges(weights: dict[tuple[int, ...], float]) -> np.ndarray:
    """List each cycle as seen from each edge: its weight, its length, and its powers from there."""
    edges: dict[tuple[int, ...], float] = defaultdict(float)
    for cycle, weight in weights.items():
        for start in range(len(cycle)):
            own, *rest = cycle[start:] + cycle[:start]
            edges[own, *min(rest, rest[::-1])] += weight
    longest = max(map(len, edges))
    return np.array(
        [[weight, len(edge), *edge, *[0] * (longest - len(edge))] for edge, weight in edges.items()]
    )
