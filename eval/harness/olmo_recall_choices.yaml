include: _choices.yaml
task: statetrack_olmo_recall_choices
dataset_kwargs: {generator: olmo_recall}
