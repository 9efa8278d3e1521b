"""Data as users hold it, turned into clean arrays."""

from typing import Any

import numpy as np
import pandas as pd


def float_array(data: Any) -> np.ndarray:
    """Convert a list, array or frame to float64, with NaN for whatever is masked or null."""
    if isinstance(data, pd.DataFrame | pd.Series):
        data = data.to_numpy(float, na_value=np.nan)
    return np.ma.filled(np.ma.asarray(data, dtype=float), np.nan)
