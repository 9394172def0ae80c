"""Which selection to run next, and on which case."""
