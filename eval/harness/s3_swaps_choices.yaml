include: _choices.yaml
task: statetrack_s3_swaps_choices
dataset_kwargs: {generator: repl, settings: {variables: 3}}
