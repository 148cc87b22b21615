"""What an automaton needs of a model, and which architectures theory allows to follow it."""
