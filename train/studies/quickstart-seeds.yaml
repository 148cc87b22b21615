# The quickstart's recipe on five seeds. Small errors add up over swaps that repeat, so it is tested on those too.
recipe: quickstart
tasks:
  s5-swaps:
models:
  deltaproduct:
seeds: [101, 102, 103, 104, 105]
learning_rates: [0.012]
report_horizon: true
further_tests:
  period-1: {lengths: [64], task_settings: {period: 1}}
  period-2: {lengths: [64], task_settings: {period: 2}}
  period-3: {lengths: [64], task_settings: {period: 3}}
