"""The compiled code of tables with columns of several types."""
