# Shows that every architecture learns: to recall two variables, and to follow one swap of them.
# With equal widths, one seed and one learning rate, this is no ranking.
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
  mamba3:
  rwkv7:
  mlstm:
  fixed_point:
  pd_ssm: {model: {dictionary_size: 8, timescale: 100}}
  register:
  interpreter: {model: {conv_size: 6}}
  m2rnn:
  belief_rnn:
  lstm:
  gru:
  transformer:
  hybrid:
tasks:
  s2-swaps:
    variables: 2
    model: {hidden_size: 32, num_hidden_layers: 2, num_heads: 2, head_dim: 16}
    random_spacing: false
    curriculum:
      - {length: 0, spacing: 1}
      - {length: [0, 1], spacing: 1}
    loss: reveals
    max_train_steps: 1000
    tokens_per_step: 768
    test_lengths: [1, 2, 3]
seeds: [0]
learning_rates: [0.004]
report_length: 1
