"""Word problems: running products in a group, and arithmetic."""
