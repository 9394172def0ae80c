"""The wire formats, one object each, and the table of what is particular to each vendor."""
