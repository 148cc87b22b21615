# The shell game: a ball lies under one of five cups, and each symbol swaps two that are neighbours.
start: a
transitions:
  a: {ab: b, bc: a, cd: a, de: a}
  b: {ab: a, bc: c, cd: b, de: b}
  c: {ab: c, bc: b, cd: d, de: c}
  d: {ab: d, bc: d, cd: c, de: e}
  e: {ab: e, bc: e, cd: e, de: d}
