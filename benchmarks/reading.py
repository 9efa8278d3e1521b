"""The CPU time that it takes to type a table's columns and find those that add no evidence.

python benchmarks/reading.py
"""

import time

import numpy as np

from pymc_simplex._families.table.column_types import describe_columns
from pymc_simplex._tables.frames import read_frame

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    tables = {
        "1,500 x 30 measurements": rng.normal(size=(1500, 30)),
        "10,000 x 200 measurements": rng.normal(size=(10_000, 200)),
        "1,000,000 x 5 measurements": rng.normal(size=(10**6, 5)),
        "10,000 x 2,000 binary": rng.random((10_000, 2000)) < 0.3,
        "100,000 x 2 numbers as text": rng.normal(size=(10**5, 2)).round(4).astype(str),
    }
    for name, table in tables.items():
        start = time.process_time()
        describe_columns(read_frame(table), None)
        print(f"{name:30}{time.process_time() - start:6.2f} s")
