include: _greedy.yaml
task: statetrack_programs
dataset_kwargs: {generator: programs}
