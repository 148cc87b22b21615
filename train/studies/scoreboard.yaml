# Every architecture, with two layers, on parity and on S5 swap traces.
recipe: s5-swaps
tasks:
  parity:
    task: word_problem
    problem: parity
    model: {num_hidden_layers: 2, num_heads: 2, head_dim: 16}
    curriculum: [{length: 3, spacing: 1}, {length: 8, spacing: 1}, {length: [3, 10, 20, 40], spacing: 1}]
    max_stage_steps: 200
    max_train_steps: 2000  # the LSTM needs 1,500 or more, depending on the seed
    tokens_per_step: 1024
    optimizer: muon
    weight_decay: 0.05
    test_traces: 200
    test_lengths: [8, 16, 32, 64, 128, 256]
  # The sizes and the curriculum are those of the study `repl`, with the easier loss for every model.
  s5-swaps:
    model: {num_hidden_layers: 2, num_heads: 4, head_dim: 12}
    curriculum:
      - {length: 0, spacing: 1}
      - {length: 1, spacing: 1}
      - {length: [1, 2], spacing: 1}
      - {length: [2, 4], spacing: 1}
      - {length: [4, 8], spacing: [1, 2]}
      - {length: [4, 16], spacing: [1, 4]}
      - {length: [4, 12, 32], spacing: [1, 2, 8, 32]}
    loss: reveals
    max_train_steps: 3000
    optimizer: muon
    weight_decay: 0.05
    eval_steps: 3000
    test_traces: 200
    test_lengths: [8, 16, 32, 64, 128, 256]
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
  belief_rnn:
  lstm:
  gru:
  transformer: {model: {rope_theta: 100}}
  hybrid:
parameters: 100000
learning_rates: [0.004, 0.008]
report_length: 64  # beyond the training lengths of both tasks
