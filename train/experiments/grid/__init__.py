"""A study: every model on every task, with a search on the first seed, and then the other seeds."""
