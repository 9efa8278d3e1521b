"""The coordinates in which NUTS samples `SparseWeights`, and their density.

The manual's page of mathematics derives the formulas. In short, rank the first K coordinates
from high to low, and lift them all so that the smallest allowed count is above zero. Then:

- the count is the largest that the prior allows, up to the number of positive coordinates;
- each positive coordinate z has the mass `exp(z) - 1`. The weights are in proportion to the excess
  of the `count` largest masses over the next largest, which is zero if there is none;
- each negative coordinate lies below the one before it by a waiting time. Its hazard starts at the
  value that makes the density continuous at zero, and tends to one.

A last coordinate is a standard normal with ripples in its density, which only shortens the steps
that NUTS chooses. A `geometry` is the shape and rate of the total mass, and the ripples' height.
"""
