"""Every option's chance of winning under independent noise, and the inverse of that."""
