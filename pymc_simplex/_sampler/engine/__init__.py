"""The compiled sampler for a mixture of any family, whose number of components is unknown.

`family.py` says what a family of components supplies, and `sweep.py` lists the moves.
"""
