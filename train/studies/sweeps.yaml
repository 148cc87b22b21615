# The recipe a5-fixed-point, on five seeds that played no part in tuning it.
# Each model is then scored with other limits on its sweeps.
recipe: a5-fixed-point
tasks:
  a5:
models:
  fixed_point:
seeds: [101, 102, 103, 104, 105]
learning_rates: [0.015]
report_length: 16
further_tests:
  2-sweeps: {lengths: [16], model: {num_sweeps: 2}}
  4-sweeps: {lengths: [16], model: {num_sweeps: 4}}
  8-sweeps: {lengths: [16], model: {num_sweeps: 8}}
  12-sweeps: {lengths: [16], model: {num_sweeps: 12}}
  16-sweeps: {lengths: [16], model: {num_sweeps: 16}}
  20-sweeps: {lengths: [16], model: {num_sweeps: 20}}
  24-sweeps: {lengths: [16, 50], model: {num_sweeps: 24}}
  80-sweeps: {lengths: [50], model: {num_sweeps: 80}}
