"""The compiled code of sparsemax and entmax."""
