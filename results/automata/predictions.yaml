# What theory predicts for one layer on each example, as `statetrack automaton NAME --json` gives it.
# This was committed before any cell of the study was run. A window solves `alarm`, so no verdict on it can be `tracks`.
alarm: {transformer: tracks, gla: tracks, gated_deltanet: tracks, gated_deltaproduct: tracks, gru: tracks}
lock: {transformer: open, gla: open, gated_deltanet: open, gated_deltaproduct: open, gru: tracks}
counter: {transformer: open, gla: open, gated_deltanet: open, gated_deltaproduct: open, gru: tracks}
connection: {transformer: fails, gla: fails, gated_deltanet: tracks, gated_deltaproduct: tracks, gru: tracks}
tomita6: {transformer: fails, gla: fails, gated_deltanet: fails, gated_deltaproduct: tracks, gru: tracks}
shells: {transformer: fails, gla: fails, gated_deltanet: tracks, gated_deltaproduct: tracks, gru: tracks}
