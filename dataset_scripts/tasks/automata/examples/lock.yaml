# A lock that opens on the keys 1, 2 and 3 in that order, and stays open until it is reset. It shows only whether it is.
start: none
transitions:
  none: {1: one, 2: none, 3: none, wait: none, reset: none}
  one: {1: one, 2: two, 3: none, wait: one, reset: none}
  two: {1: one, 2: none, 3: open, wait: two, reset: none}
  open: {1: open, 2: open, 3: open, wait: open, reset: none}
outputs: {none: shut, one: shut, two: shut, open: open}
