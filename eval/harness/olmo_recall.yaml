include: _greedy.yaml
task: statetrack_olmo_recall
dataset_kwargs: {generator: olmo_recall}
