include: _choices.yaml
task: statetrack_olmo_tracking_choices
dataset_kwargs: {generator: olmo_tracking}
