# The three exact recipes on five seeds, each with its proof. The further tests do not rest on the proof.
tasks:
  swaps: {recipe: s5-exact}
  next-token: {recipe: s5-exact-next-token}
  permutations: {recipe: s5-exact-permutations}
models:
  register:
  register-slower: {model_type: register, learning_rates: [0.006]}
models_for:
  swaps: [register]
  next-token: [register]
  permutations: [register-slower]
seeds: [101, 102, 103, 104, 105]
learning_rates: [0.01]
report_length: 512
further_tests:
  period-2: {lengths: [500], traces: 100, task_settings: {period: 2}}
  a-million: {lengths: [1000000], traces: 4, only: [swaps]}
