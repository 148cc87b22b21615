"""What the tasks `repl` and `pfsa` share: the statements of a transcript, and the exact filter over them."""
