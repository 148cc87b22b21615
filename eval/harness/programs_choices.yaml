include: _choices.yaml
task: statetrack_programs_choices
dataset_kwargs: {generator: programs}
