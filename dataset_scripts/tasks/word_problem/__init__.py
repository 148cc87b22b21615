"""Word problems: running products in a group, an automaton's answers, and arithmetic."""
