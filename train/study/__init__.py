"""Studies: grids of training runs, compared on equal terms."""
