"""Checks that the engine samples a family's posterior exactly.

Each returns z-scores by name, which are about standard normal if the sampler is right. A reference
states the model again in NumPy and SciPy alone. It has

    prior                                 the package's prior, whose constants it reads
    gaps                                  a few rows of 0, with NaN for the cells to leave out
    draw_parameters(rng, cap)             the model's variables, from the prior
    draw_rows(rng, variables, labels)
    statistics(variables, weights, row)   any functions of these, by name
    log_evidence(data, partitions)        for enumeration only
    acceptance(variables, label, row)     optional: the likelihood over the density of `draw_rows`.

A likelihood that falls short of a density is that of rows which are drawn and then accepted.
"""

import itertools

import numpy as np
from scipy import special, stats

from pymc_simplex._sampler.engine.chain import Chain
from pymc_simplex._sampler.engine.sweep import Schedule

COUNT_PRIOR = np.array([0.1, 0.3, 0.15, 0.05, 0.4])
CAP = len(COUNT_PRIOR)
# Many tries of one move outweigh the others, which would otherwise hide a fault in it.
SCHEDULES = {
    "all moves": Schedule(sweeps=2, births=4, splits=2),
    "births": Schedule(sweeps=1, births=20, splits=0),
    "splits": Schedule(sweeps=1, births=0, splits=12),
}


def worst(scores):
    """Return the largest absolute z-score."""
    return np.max(np.abs(list(scores.values())))


def _z(independent_errors):
    return independent_errors.mean() / stats.sem(independent_errors)


def _new_chain(prior, data, sabotage, concentration=1):
    chain = Chain(prior, data, CAP, concentration=concentration)
    chain.set_count_prior(np.log(COUNT_PRIOR))
    if sabotage:
        sabotage(chain)
    return chain


def _replace_rows(chain, data):
    """Give a chain as many other rows, and leave its parameters as they are."""
    chain.data, before = chain.prior.arrange(data), chain.arrays
    chain.family = chain.prior.new_family(chain.data, CAP)
    chain.arrays = chain.prior.arrays(chain.family, CAP)
    for name, array in chain.arrays.items():
        array[...] = before[name]


def _partitions(rows):
    if not rows:
        yield []
        return
    for rest in _partitions(rows[1:]):
        yield [(rows[0],), *rest]
        for i, block in enumerate(rest):
            yield [*rest[:i], (rows[0], *block), *rest[i + 1 :]]


def enumerate_posterior(reference, data, count_prior, a=1):
    """Return P(count), P(number of clusters) and the matrix of P(two rows share a cluster)."""
    size, counts = len(data), np.arange(1, len(count_prior) + 1)
    partitions = [p for p in _partitions(list(range(size))) if len(p) <= len(count_prior)]
    on, filled, together = np.zeros(len(counts)), np.zeros(len(counts)), np.zeros((size, size))
    for blocks, evidence in zip(partitions, reference.log_evidence(data, partitions), strict=True):
        # Ways to give the blocks labels, times the Dirichlet-multinomial probability of each.
        joint = count_prior * special.perm(counts, len(blocks)) / special.poch(a * counts, size)
        joint *= np.prod([special.poch(a, len(b)) for b in blocks]) * np.exp(evidence)
        on += joint
        filled[len(blocks) - 1] += joint.sum()
        for block in blocks:
            together[np.ix_(block, block)] += joint.sum()
    return on / on.sum(), filled / on.sum(), together / on.sum()


def enumeration_scores(reference, data, schedule, draws, seed, sabotage=None, concentration=1):
    """Compare a chain with the sum over all partitions of a few rows."""
    rng = np.random.default_rng(seed)
    chain = _new_chain(reference.prior, data, sabotage, concentration)
    on, filled, together = enumerate_posterior(reference, chain.data, COUNT_PRIOR, concentration)
    chain.disperse(rng)
    chain.advance(rng, SCHEDULES[schedule]._replace(sweeps=100))
    record = np.empty((draws, 2 + len(data)))
    for row in record:
        chain.advance(rng, SCHEDULES[schedule])
        row[:2], row[2:] = (chain.count, chain.filled), chain.state.partition.labels[: len(data)]
    events = {f"count {k}": (record[:, 0] == k, p) for k, p in enumerate(on, 1)}
    events |= {f"{k} filled": (record[:, 1] == k, p) for k, p in enumerate(filled, 1)}
    for i, j in itertools.combinations(range(len(data)), 2):
        events[f"rows {i}, {j} together"] = record[:, 2 + i] == record[:, 2 + j], together[i, j]
    return {name: _z(hits.reshape(50, -1).mean(1) - p) for name, (hits, p) in events.items()}


def _draw_weights(rng):
    count = rng.choice(CAP, p=COUNT_PRIOR) + 1
    return np.r_[rng.dirichlet(np.ones(count)), np.zeros(CAP - count)]


def _try_rows(rng, reference, weights, variables, gaps):
    """Draw rows, and a lazy sequence of whether each is accepted."""
    labels = np.searchsorted(weights.cumsum(), rng.random(len(gaps)) * weights.sum())
    rows = reference.draw_rows(rng, variables, labels)
    acceptance = getattr(reference, "acceptance", lambda *_: 1)
    chances = (acceptance(variables, *each) for each in zip(labels, rows + gaps, strict=True))
    return rows, (chance == 1 or rng.random() < chance for chance in chances)


def _draw_state(rng, reference, gaps):
    """Draw the weights and the parameters, given that a table like `gaps` is accepted."""
    while True:
        state = _draw_weights(rng), reference.draw_parameters(rng, CAP)
        if not hasattr(reference, "acceptance") or all(_try_rows(rng, reference, *state, gaps)[1]):
            return state


def _draw_rows(rng, reference, weights, variables, gaps):
    rows, left = np.empty_like(gaps), np.arange(len(gaps))
    while len(left):
        rows[left], is_accepted = _try_rows(rng, reference, weights, variables, gaps[left])
        left = left[~np.fromiter(is_accepted, bool)]
    return rows


def _statistics(reference, chain, variables, row):
    shared = {"count": chain.count, "one": chain.count == 1, "largest weight": chain.weights.max()}
    # The model sums these out, so the reference never sees them.
    hidden = ("variances", "item_concentration")
    shared |= {name: chain.arrays[name].sum() for name in hidden if name in chain.arrays}
    return shared | reference.statistics(variables, chain.weights, row)


def geweke_scores(reference, schedule, replicates, seed, sabotage=None, size_factor=1):
    """Alternate new data and the sampler, from a prior draw: the joint law must not move.

    Each replicate starts afresh, so the changes in the statistics are independent.
    """
    rng, prior = np.random.default_rng(seed), reference.prior
    gaps = np.tile(reference.gaps, (size_factor, 1))
    chain, changes = _new_chain(prior, gaps, sabotage), []
    for _ in range(replicates):
        chain.weights[:], variables = _draw_state(rng, reference, gaps)
        chain.count = int(np.count_nonzero(chain.weights))
        for name, value in prior.from_variables(variables, rng).items():
            chain.arrays[name][...] = value
        for turn in range(3):
            data = _draw_rows(rng, reference, chain.weights, variables, gaps)
            if turn == 0:
                before = _statistics(reference, chain, variables, data[0])
            _replace_rows(chain, data + gaps)
            chain.advance(rng, SCHEDULES[schedule]._replace(sweeps=8))
            variables = prior.to_variables(chain.arrays)
        after = _statistics(reference, chain, variables, data[0])
        changes.append([1.0 * after[name] - before[name] for name in before])
    varying = zip(before, np.transpose(changes), strict=True)
    return {name: _z(change) for name, change in varying if change.any()}


def calibration_scores(reference, schedule, replicates, seed, sabotage=None):
    """Rank the true count among posterior draws, from dispersed starts: ranks must be uniform."""
    rng, gaps = np.random.default_rng(seed), np.tile(reference.gaps, (2, 1))
    chain = _new_chain(reference.prior, gaps, sabotage)
    ranks, errors = np.empty(replicates), np.empty(replicates)
    for replicate in range(replicates):
        weights, variables = _draw_state(rng, reference, gaps)
        _replace_rows(chain, _draw_rows(rng, reference, weights, variables, gaps) + gaps)
        chain.disperse(rng)
        chain.advance(rng, SCHEDULES[schedule]._replace(sweeps=200))
        counts = np.empty(9)
        for draw in range(len(counts)):
            chain.advance(rng, SCHEDULES[schedule]._replace(sweeps=20))
            counts[draw] = chain.count
        truth = np.count_nonzero(weights)
        ranks[replicate] = (counts < truth).sum() + rng.integers((counts == truth).sum() + 1)
        errors[replicate] = counts.mean() - truth
    p_value = stats.chisquare(np.bincount(ranks.astype(int), minlength=10)).pvalue
    return {
        "uniform ranks": stats.norm.isf(p_value / 2),
        "mean rank": _z(ranks - 4.5),
        "mean error": _z(errors),
    }
