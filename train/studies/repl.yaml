# The paper's main comparison, on S5 swap traces of up to 32 commands.
recipe: s5-swaps
tasks:
  s5-swaps: &swaps
    model: {num_hidden_layers: 2, num_heads: 4, head_dim: 12}
    # Short traces with dense reveals stay in every stage, so that a model that can do only those keeps doing them.
    curriculum:
      - {length: 0, spacing: 1}
      - {length: 1, spacing: 1}
      - {length: [1, 2], spacing: 1}
      - {length: [2, 4], spacing: 1}
      - {length: [4, 8], spacing: [1, 2]}
      - {length: [4, 16], spacing: [1, 4]}
      - {length: [4, 12, 32], spacing: [1, 2, 8, 32]}
    max_stage_steps: 1000
    max_train_steps: 4000
    optimizer: muon
    weight_decay: 0.05
    eval_steps: 1000
    test_traces: 300
    test_lengths: [1, 2, 4, 8, 16, 32, 64, 128, 256]
    spaced_tests: [
      [32, 1], [32, 2], [32, 4], [32, 8], [32, 16], [32, 32],
      [4, 4], [8, 4], [16, 4], [64, 4], [128, 4], [256, 4],
    ]
  s5-swaps-reveals: {<<: *swaps, loss: reveals}
models:
  deltanet:
  deltanet-positive: {model_type: deltanet, model: {allow_neg_eigval: false}}
  deltaproduct:
  # To follow 32 swaps even with dense reveals, it needs more layers, more steps, and sparse reveals left until last.
  # It also needs to train on evenly spaced reveals, which the tests have.
  transformer:
    parameters: null
    model: {hidden_size: 48, num_hidden_layers: 8, num_heads: 3, head_dim: 16, intermediate_size: 64, rope_theta: 100}
    curriculum:
      - {length: 0, spacing: 1}
      - {length: 1, spacing: 1}
      - {length: [1, 2], spacing: 1}
      - {length: [2, 4], spacing: 1}
      - {length: [4, 8], spacing: 1}
      - {length: [8, 16, 32], spacing: 1}
      - {length: [16, 32], spacing: [1, 1, 1, 1, 2, 4, 8]}
    random_spacing: false
    max_stage_steps: 4000
    max_train_steps: 10000
    learning_rates: [0.004]
parameters: 100000
learning_rates: [0.004, 0.008]
report_length: 32
