# Shows that every architecture learns: a few swaps of two variables, one seed and one learning rate.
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
  s2-swaps:
    variables: 2
    model: {num_hidden_layers: 2, num_heads: 2, head_dim: 16}
    random_spacing: false
    curriculum:
      - {length: 0, spacing: 1}
      - {length: [0, 1], spacing: 1}
      - {length: [1, 2], spacing: [1, null]}
    loss: reveals
    max_train_steps: 1000
    tokens_per_step: 768
    test_lengths: [1, 2, 3, 4]
parameters: 40000
seeds: [0]
learning_rates: [0.008]
report_length: 2
