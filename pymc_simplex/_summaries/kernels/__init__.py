"""The compiled code of the summaries."""
