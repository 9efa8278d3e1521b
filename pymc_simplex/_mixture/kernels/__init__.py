"""The compiled code of a mixture's likelihood."""
