# A quicker form of `repl`, with an LSTM. Its 12 commands are few enough for a Transformer without a convolution.
recipe: s5-swaps
tasks:
  s5-swaps: &swaps
    curriculum:
      - {length: 0, spacing: 1}
      - {length: 1, spacing: 1}
      - {length: [1, 2], spacing: 1}
      - {length: [2, 4], spacing: 1}
      - {length: [4, 8], spacing: [1, 2]}
      - {length: [4, 8, 12], spacing: [1, 2, 4, 12]}
    max_stage_steps: 800
    max_train_steps: 2500
    optimizer: muon
    weight_decay: 0.05
    eval_steps: 1000
    test_traces: 300
    test_lengths: [1, 2, 4, 8, 12, 16, 32, 64]
    spaced_tests: [[12, 1], [12, 2], [12, 4], [12, 6], [12, 12]]
  s5-swaps-reveals: {<<: *swaps, loss: reveals}
models:
  deltanet:
    model: &linear {num_hidden_layers: 2, num_heads: 4, head_dim: 12}
  deltanet-positive:
    model_type: deltanet
    model: {<<: *linear, allow_neg_eigval: false}
  deltaproduct:
    model: *linear
  # It needs depth, and its traces must grow slowly: after a jump in length, it often learns only their first few swaps.
  transformer:
    parameters: null
    model: {hidden_size: 48, intermediate_size: 48, num_hidden_layers: 8, num_heads: 3, head_dim: 16, rope_theta: 1000}
    random_spacing: false
    curriculum:
      - {length: 0, spacing: 1}
      - {length: 1, spacing: 1}
      - {length: [1, 2], spacing: 1}
      - {length: [2, 4], spacing: 1}
      - {length: [3, 6], spacing: 1}
      - {length: [4, 8], spacing: 1}
      - {length: [6, 10], spacing: 1}
      - {length: [8, 12], spacing: 1, min_steps: 1200}
      - {length: 12, spacing: [1, 2, 1, 4, 1, 6, 1, 12]}
    advance_at: 0.87
    max_stage_steps: 1200
    max_train_steps: 8000
    cooldown: 0.6
  lstm:
    parameters: null
    model: {hidden_size: 32, intermediate_size: 32, num_hidden_layers: 1, state_size: 128, timescale: 8}
    tokens_per_step: 1024
    max_stage_steps: 3000
    max_train_steps: 20000
    cooldown: 0.6
    learning_rates: [0.003]
parameters: 100000
learning_rates: [0.004]
report_length: 12
