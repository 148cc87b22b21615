include: _greedy.yaml
task: statetrack_olmo_state_recall
dataset_kwargs: {generator: olmo_state_recall}
