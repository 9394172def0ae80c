"""The statistical model of a selection's score and cost."""
