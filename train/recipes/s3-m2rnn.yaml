# One layer of M²RNN learns the whole of S3 from words of at most 128 elements, and holds at 512.
task: word_problem
problem: S3
model_type: m2rnn
model:
  hidden_size: 48
  num_hidden_layers: 1
  num_heads: 2
  head_dim: 4
  expand_v: 8
  conv_size: 1  # a convolution or a wide MLP would fit short words without tracking
  intermediate_size: 8
  timescale: 0.5  # the state is rewritten at every step, so it starts with a short memory
curriculum:
  - {length: 4, spacing: 1}
  - {length: 8, spacing: 1}
  - {length: 16, spacing: 1}
  - {length: 32, spacing: 1}
  - {length: [32, 128], spacing: 1}
max_train_steps: 2500
max_restarts: 11  # more than half of the starts stall, or end with some answer wrong
tokens_per_step: 1024
optimizer: muon_stacks
learning_rate: 0.02
weight_decay: 0.1
eval_steps: 2500
test_traces: 1000
test_lengths: [32, 128, 256, 512]
