include: _greedy.yaml
task: statetrack_s5_permutations
dataset_kwargs: {generator: repl, settings: {commands: permutations}}
