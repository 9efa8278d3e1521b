"""What the pullbacks share."""

from pytensor.gradient import DisconnectedType
from pytensor.graph import Variable

#: The step of a central difference, in units of the noise's width. It balances rounding error
#: against curvature.
STEP = 1e-5


def is_connected(cotangent: Variable) -> bool:
    return not isinstance(cotangent.type, DisconnectedType)
