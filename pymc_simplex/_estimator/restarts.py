"""Finding the chains that are stuck in a poor grouping, from how well each predicts the rows."""

import numpy as np

# A chain is behind if it predicts worse than the best by this many standard errors, and this much.
_STANDARD_ERRORS, _LEAST_DEFICIT = 3.0, 10.0


class Score:
    """An estimate, from one chain's draws, of each row's log density had it been left out.

    With l the row's log density at a draw, it is `2 mean(l) - log mean(exp(l))`, the first of the
    two forms of WAIC in Gelman, Hwang and Vehtari (2014).
    """

    def __init__(self, n_rows: int) -> None:
        self._n_draws = 0
        self._total, self._log_total = np.zeros(n_rows), np.full(n_rows, -np.inf)

    def add(self, log_densities: np.ndarray) -> None:
        """Take in one draw."""
        self._n_draws += 1
        self._total += log_densities
        self._log_total = np.logaddexp(self._log_total, log_densities)

    @property
    def by_row(self) -> np.ndarray:
        return 2 * self._total / self._n_draws - self._log_total + np.log(self._n_draws)


def are_behind(scores: list[Score], component_size: int) -> np.ndarray:
    """Tell which chains predict clearly worse than the best one.

    WAIC flatters a component that has few rows for its parameters. So the deficit must also grow
    with `component_size`, the number of values that describe one.
    """
    least = max(_LEAST_DEFICIT, component_size / 4)
    by_row = np.array([score.by_row for score in scores])
    deficits = by_row[by_row.sum(axis=1).argmax()] - by_row
    errors = deficits.std(axis=1) * np.sqrt(deficits.shape[1])
    return deficits.sum(axis=1) > np.maximum(_STANDARD_ERRORS * errors, least)
