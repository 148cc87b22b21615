# An alarm that rings while the last three readings are all high. It has a state, but a window does as well.
start: calm
transitions:
  calm: {low: calm, high: once}
  once: {low: calm, high: twice}
  twice: {low: calm, high: ringing}
  ringing: {low: calm, high: ringing}
outputs: {calm: off, once: off, twice: off, ringing: on}
