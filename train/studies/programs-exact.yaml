# The interpreter learns each construct over plain variables, on five seeds that played no part in tuning its recipe.
recipe: programs-exact
tasks:
  branches: {task_settings: {construct: branches}}
  counters: {task_settings: {construct: counters}}
  loops: {task_settings: {construct: loops}}
  copies: {task_settings: {construct: copies}}
  temporaries: {task_settings: {construct: temporaries}}
models:
  interpreter:
seeds: [101, 102, 103, 104, 105]
learning_rates: [0.01]
report_length: 10000
