include: _choices.yaml
task: statetrack_olmo_state_recall_choices
dataset_kwargs: {generator: olmo_state_recall}
