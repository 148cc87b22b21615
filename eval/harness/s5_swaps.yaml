include: _greedy.yaml
task: statetrack_s5_swaps
dataset_kwargs: {generator: repl}
