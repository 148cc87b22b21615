# One layer of the Fixed-Point RNN, in its Mamba form, learns words of 16 elements of the whole of A5.
task: word_problem
problem: A5
model_type: fixed_point
model:
  hidden_size: 64
  num_hidden_layers: 1
  intermediate_size: 4
  form: mamba
  expand: 1
  state_size: 8
  num_householder: 4
  num_sweeps: 24  # a sweep carries the product one element further, so there must be more than 16
  tolerance: 0.1
  gradient_sweeps: 2
curriculum:
  - {length: 2, spacing: 1}
  - {length: 3, spacing: 1}
  - {length: 4, spacing: 1}
  - {length: 8, spacing: 1}
  - {length: 16, spacing: 1}
advance_at: 0.8
max_train_steps: 22000
max_restarts: 2
tokens_per_step: 768
optimizer: muon
learning_rate: 0.015
weight_decay: 0.4
cooldown: 0.85
cooldown_power: 2  # the longest words are only learnt at low rates
eval_steps: 2000
test_traces: 1000
test_lengths: [4, 8, 16]
