"""The weights of the cycles in `kernels/cumulant_correction.py`.

That series converges slowly when correlations are strong. So the weights are fitted, on simulated
covariances, to stand in for the terms that are left out too. To fit them again, run
`python benchmarks/probit_accuracy.py --fit`.
"""

from collections import defaultdict

import numpy as np

#: Each step is a variable's order of cumulant, and the power on the edge to the next variable.
type Cycle = tuple[tuple[int, int], ...]

WEIGHTS: dict[Cycle, float] = {
    ((3, 0), (3, 3)): 0.084336,
    ((3, 0), (6, 3)): 0.0017632,
    ((6, 0), (6, 3)): -0.00047152,
    ((4, 0), (4, 4)): 0.020599,
    ((3, 0), (5, 5)): -0.015442,
    ((4, 0), (6, 8)): -0.0034255,
    ((6, 0), (6, 12)): 0.0044773,
    ((4, 0), (6, 16)): 0.0016744,
    ((5, 0), (5, 16)): 0.020394,
    ((3, 1), (3, 2), (3, 2)): -0.037974,
    ((3, 1), (3, 2), (4, 2)): 0.057003,
    ((5, 2), (5, 3), (6, 3)): -0.00269,
    ((3, 1), (3, 2), (3, 1), (3, 2)): 0.055473,
}


def list_edges(weights: dict[Cycle, float]) -> np.ndarray:
    """List each cycle once for each of its edges that depends on the correlations.

    A line holds the weight, the edge's share of the value and of its ends' derivatives, the cycle's
    length, and its steps with that edge last. Lines that are mirror images are joined.
    """
    edges: dict[Cycle, float] = defaultdict(float)
    for cycle, weight in weights.items():
        for start in range(len(cycle)):
            orders, powers = zip(*cycle[start:], *cycle[:start], strict=True)
            mirrored = zip(orders[::-1], (*powers[-2::-1], powers[-1]), strict=True)
            if powers[-1]:
                edges[min(cycle[start:] + cycle[:start], tuple(mirrored))] += weight
    lines = np.zeros((len(edges), 4 + 2 * max(map(len, edges))))
    for line, (steps, weight) in zip(lines, edges.items(), strict=True):
        shares = (1, 1) if len(steps) == 2 else (1 / len(steps), 1 / 2)
        line[: 4 + 2 * len(steps)] = weight, *shares, len(steps), *np.ravel(steps)
    return lines
