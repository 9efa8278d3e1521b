"""What the jumps propose, learned from the states that a chain visits during tuning."""

import math

import numpy as np

from pymc_simplex._sampler.jump_moves.kernels.moves import Proposals
from pymc_simplex._sampler.jump_moves.kernels.normals import make_normals
from pymc_simplex._sampler.jump_moves.target import Target

_MEMORY = 128
_FIT_EVERY = 12
_BLIND_SPLITS = 6
# Measuring a component costs a few evaluations for each parameter, so large ones are measured less.
_PARAMETERS_PER_DRAW = 3


class ProposalLearner:
    """Remembers components that are off or on, and pairs that one component could replace."""

    def __init__(self, target: Target, positions: np.ndarray, observations: float) -> None:
        self._target, self._positions, self._draws = target, positions, 0
        dimension = positions.shape[1]
        self._off = np.empty((0, dimension))
        self._seen = np.empty((0, 2, dimension))  # parameters, and their widths
        self._pairs = np.empty((0, 4, dimension))  # the parent, its widths, the shift and the gap
        self._pair_logits = np.empty(0)
        # The width of the posterior of a component that has all the weight.
        self._noise = np.full(dimension, 0.1)
        # Newborn weights range from a fraction of one observation to half of them all.
        logits = np.linspace(-math.log1p(observations) - 1, -1, 4)
        self._share = make_normals(logits[:, None], np.maximum(1.0, (logits[1] - logits[0]) / 2))
        self._fit()

    def learn(self, x: np.ndarray, rng: np.random.Generator) -> None:
        """Take in a state of the chain."""
        weights, dimension = x[: self._target.size], self._positions.shape[1]
        self._draws += 1
        self._off = np.concatenate([self._off, x[self._positions[weights == 0]]])[-4 * _MEMORY :]
        if self._draws % _FIT_EVERY == 0:
            self._fit()
        if self._draws % (2 + dimension // _PARAMETERS_PER_DRAW):
            return
        on = np.flatnonzero(weights)
        k = on[rng.integers(len(on))]
        widths = self._newton_step(x.copy(), k)
        self._noise *= (widths * math.sqrt(weights[k]) / self._noise) ** (0.3 * weights[k])
        self._seen = _remember(self._seen, [x[self._positions[k]], widths], rng.random())
        if len(on) > 1:
            # This draws two components without replacement, in proportion to their weights.
            pair = on[np.argsort(rng.exponential(size=len(on)) / weights[on])[:2]]
            light, heavy = pair[np.argsort(weights[pair])]
            self._learn_pair(x, light, heavy, rng)

    def _learn_pair(self, x: np.ndarray, light: int, heavy: int, rng: np.random.Generator) -> None:
        """Fit one component in place of two, and remember how they differ if it comes close."""
        share, gap = x[light] / (x[light] + x[heavy]), np.diff(x[self._positions[[heavy, light]]].T)
        row, merged = self._positions[heavy], x.copy()
        merged[heavy], merged[light] = x[light] + x[heavy], 0
        merged[row] = mean = x[row] + share * gap[:, 0]
        self._newton_step(merged, heavy)
        widths = self._newton_step(merged, heavy)
        # A second component must raise the log likelihood by about this much to be probable.
        penalty = np.sum(1 + np.log(np.maximum(self._spread / widths, 1)))
        if self._target.logp(x)[1] - self._target.logp(merged)[1] < penalty + 15:
            place, entry = rng.random(), [merged[row], widths, merged[row] - mean, gap[:, 0]]
            self._pairs = _remember(self._pairs, entry, place)
            self._pair_logits = _remember(self._pair_logits, math.log(x[light] / x[heavy]), place)

    def _newton_step(self, x: np.ndarray, k: int) -> np.ndarray:
        """Take a Newton step in each parameter of component k, and return its posterior widths."""
        widths = np.minimum(self._noise / math.sqrt(x[k]), self._spread)

        def logp_at(position: int, value: float) -> float:
            x[position] = value
            return float(self._target.logp(x)[0])

        here = float(self._target.logp(x)[0])
        for j, position in enumerate(self._positions[k].tolist()):
            start, width = float(x[position]), float(widths[j])
            below, above = logp_at(position, start - width), logp_at(position, start + width)
            curvature = 2 * here - below - above
            curvature = min(max(curvature, 0.1), 1e4) if math.isfinite(curvature) else 1e2
            slope = (above - below) / 2 if math.isfinite(above - below) else 0.0
            there = logp_at(position, start + width * min(max(slope / curvature, -10), 10))
            if not there > here:
                x[position], there = start, here
            here, widths[j] = there, width / math.sqrt(curvature)
        return widths

    def _fit(self) -> None:
        sample = self._off if len(self._off) >= 10 else self._seen[:, 0]
        centre = sample.mean(0) if len(sample) else np.zeros_like(self._noise)
        self._spread = spread = np.maximum(sample.std(0) if len(sample) else 1.0, self._noise)
        off = make_normals(centre, np.outer([0.9, 1.1, 2.0], spread))

        copies = (len(self._seen) // 3 + 1, 1)
        newborn = make_normals(
            np.concatenate([self._seen[:, 0], np.tile(centre, copies)]),
            np.concatenate([np.minimum(self._seen[:, 1], spread), np.tile(spread, copies)]),
        )

        # Blind splits suit any parent. Their gaps range from the posterior's scale to the prior's.
        narrowest = np.minimum(3 * self._noise, spread)
        blind = narrowest * (spread / narrowest) ** np.linspace(0, 1, _BLIND_SPLITS)[:, None]
        zeros = np.zeros_like(blind)
        parents, widths, shifts, gaps = self._pairs.transpose(1, 0, 2)
        logits = self._pair_logits[:, None]
        # The parts' widths add in squares, and 1 / sqrt(share (1 - share)) is 2 cosh(logit / 2).
        gap_widths = np.minimum(2 * np.cosh(logits / 2) * widths, spread)
        splits = make_normals(
            np.block([[np.full((_BLIND_SPLITS, 1), -2.0), zeros], [logits, gaps]]),
            np.block([[np.full((_BLIND_SPLITS, 1), 1.5), blind], [0 * logits + 0.4, gap_widths]]),
        )
        suited = make_normals(
            np.concatenate([zeros, parents]),
            np.concatenate([zeros + np.inf, 2 * math.sqrt(len(spread)) * widths]),
        )
        shifts = np.ascontiguousarray(np.concatenate([zeros, shifts]))
        self.proposals = Proposals(off, newborn, self._share, splits, suited, shifts)


def _remember(memory: np.ndarray, entry: object, place: float) -> np.ndarray:
    """Add an entry, replacing the old one at a `place` in [0, 1) once the memory is full."""
    if len(memory) < _MEMORY:
        return np.concatenate([memory, np.asarray(entry)[None]])
    memory[int(place * _MEMORY)] = entry
    return memory
