"""The metric, in the layout that `evaluate.load` and a Hub Space expect."""
