"""A probe: tries on each rung of a ladder of tasks, until one tracks or none is left."""
