include: _greedy.yaml
task: statetrack_olmo_tracking
dataset_kwargs: {generator: olmo_tracking}
