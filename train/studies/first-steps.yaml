# Shows that every architecture learns: a few swaps of three variables, one seed and one learning rate.
# The traces are too short to tell a tracker from a look-up table, so this is no ranking.
models:
  deltanet:
  deltaproduct:
  gated_deltanet:
  gated_deltaproduct:
  kda:
  complex_kda:
  gla:
  mamba:
  mamba2:
  rwkv7:
  mlstm:
  fixed_point:
  m2rnn:
  lstm:
  gru:
  transformer:
  hybrid:
tasks:
  s3-swaps:
    variables: 3
    model: {num_hidden_layers: 2, num_heads: 2, head_dim: 16}
    random_spacing: false
    curriculum:
      - {length: 1, spacing: 1}
      - {length: [1, 2, 4], spacing: [1, 2]}
    loss: reveals
    max_train_steps: 1000
    tokens_per_step: 1024
    test_lengths: [1, 2, 4, 8]
parameters: 40000
seeds: [0]
learning_rates: [0.004]
report_length: 2
