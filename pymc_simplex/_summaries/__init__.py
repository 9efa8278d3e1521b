"""From draws with switching labels to clusters."""
