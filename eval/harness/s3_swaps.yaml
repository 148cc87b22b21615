include: _greedy.yaml
task: statetrack_s3_swaps
dataset_kwargs: {generator: repl, settings: {variables: 3}}
