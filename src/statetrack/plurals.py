"""Counts in the words of messages and cards."""


def counted(number: int, noun: str) -> str:
    """Returns "1 trace" or "2,000 traces". The noun's plural must end in a plain s."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
