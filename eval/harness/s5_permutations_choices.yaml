include: _choices.yaml
task: statetrack_s5_permutations_choices
dataset_kwargs: {generator: repl, settings: {commands: permutations}}
