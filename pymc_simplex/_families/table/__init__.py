"""Components for tables of measurements, counts and categories."""

from pymc_simplex._families.table.components import TableComponents, TableSplitMerge

__all__ = ["TableComponents", "TableSplitMerge"]
