include: _choices.yaml
task: statetrack_s5_swaps_choices
dataset_kwargs: {generator: repl}
