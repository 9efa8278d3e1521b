"""What the package's Ops and distributions share."""
