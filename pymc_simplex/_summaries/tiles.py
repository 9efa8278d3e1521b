"""Visiting draws x components x rows in pieces that fit the processor's cache."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from pymc_simplex._compile.blocks import aligned_zeros
from pymc_simplex._compile.lanes import WIDTH
from pymc_simplex._summaries.kernels.membership import normalise_draws

_TILE_CELLS = 2**16
# Not a power of two, which would make all of a tile's lines compete for the same cache sets.
_TILE_ROWS = 33 * WIDTH


@dataclass(frozen=True)
class DataRows:
    """Some or all rows of a (rows, features) table.

    Attributes
    ----------
    constants : mapping
        The values of the `pm.Data` variables that go with the table.
    sample_weight : ndarray or None
        How many times each row of the table was observed.
    survey_weight : ndarray or None
        How much of the population each row stands for, on any scale. The draws know nothing of it.
    groups : ndarray or None
        The number of each row's group, if rows share a component. Each group then counts as one
        row, in `chosen` and in every result.
    """

    table: np.ndarray
    constants: Mapping[str, np.ndarray] = field(default_factory=dict)
    chosen: np.ndarray | slice = field(default_factory=lambda: slice(None))
    sample_weight: np.ndarray | None = None
    groups: np.ndarray | None = None
    survey_weight: np.ndarray | None = None

    @property
    def values(self) -> np.ndarray:
        """The chosen rows, or the first row of each chosen group."""
        if self.groups is None:
            return self.table[self.chosen]
        return self.table[np.unique(self.groups, return_index=True)[1][self.chosen]]

    @property
    def units(self) -> np.ndarray:
        """The place in a result of each row of the whole table: its own, or its group's."""
        return np.arange(len(self.table)) if self.groups is None else self.groups

    @property
    def frequencies(self) -> np.ndarray:
        """The `sample_weight` of the chosen rows, or ones."""
        return np.ones(len(self)) if self.sample_weight is None else self.sample_weight[self.chosen]

    @property
    def weights(self) -> np.ndarray:
        """The `frequencies` times any `survey_weight`."""
        if self.survey_weight is None:
            return self.frequencies
        return self.frequencies * self.survey_weight[self.chosen]

    def __len__(self) -> int:
        if not isinstance(self.chosen, slice):
            return len(self.chosen)
        return len(self.table) if self.groups is None else 1 + self.groups.max(initial=-1)

    def take(self, positions: np.ndarray) -> Self:
        """Choose rows of the table. The rest stay, as nothing says which constants are per row."""
        return replace(self, chosen=positions)

    def have(self, draws: np.ndarray) -> np.ndarray:
        """Tell in which draws the rows have values. Data have them in all."""
        return np.ones(draws.shape, bool)

    def summed_out(self) -> Self:
        """Return rows whose probabilities rest on data alone, and on nothing drawn for each row."""
        return self


class Tile(NamedTuple):
    """The results for some of the draws and rows. The next tile overwrites them."""

    draws: slice
    rows: slice | np.ndarray
    probabilities: np.ndarray  # (draws, components, rows), given that the row is not stray
    log_density: np.ndarray  # (draws, rows)
    stray: np.ndarray | None = None  # (draws, rows), if the mixture has a background

    @property
    def shares(self) -> np.ndarray:
        """The probabilities that a row is in each component, and so not stray."""
        if self.stray is None:
            return self.probabilities
        return self.probabilities * (1 - self.stray[:, None])


def make_tiles(
    fill: Callable[[np.ndarray, np.ndarray, np.ndarray], None],
    rows: slice | np.ndarray,
    size: int,
    draws: np.ndarray,
    components: np.ndarray,
    log_background: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Iterator[Tile]:
    """Make the tiles of `size` rows; `fill(draws, components, out)` gives log(weight * density).

    `log_background(draws)` gives the same for the stray rows' part of the mixture.
    """
    draws, components = np.ascontiguousarray(draws), np.ascontiguousarray(components)
    width = components.shape[1]
    step = max(1, min(len(draws), _TILE_CELLS // (width * max(size, WIDTH))))
    all_terms, all_sums = padded_zeros(step, width, size), padded_zeros(step, size)
    for start in range(0, len(draws), step):
        part = slice(start, min(start + step, len(draws)))
        terms, log_sums = all_terms[: part.stop - start], all_sums[: part.stop - start]
        fill(draws[part], components[part], terms)
        normalise_draws(terms, log_sums)
        log_density, stray = log_sums[:, :size], None
        if log_background is not None:
            background = log_background(draws[part])
            log_density = np.logaddexp(log_density, background)
            stray = np.exp(background - log_density)
        yield Tile(part, rows, terms[..., :size], log_density, stray)


def row_blocks(size: int) -> list[slice]:
    """Cut `size` rows into runs of a tile's length."""
    return [slice(start, start + _TILE_ROWS) for start in range(0, size, _TILE_ROWS)]


def padded_zeros(*shape: int) -> np.ndarray:
    """Allocate zeros with the last axis rounded up to whole lanes."""
    return aligned_zeros(*shape[:-1], shape[-1] + -shape[-1] % WIDTH)


def evenly_spread(size: int, wanted: int) -> np.ndarray:
    """Return `wanted` positions below `size`, or all of them if there are fewer."""
    wanted = min(size, wanted)
    return np.arange(wanted) * size // max(wanted, 1)
