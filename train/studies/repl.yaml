# The paper's main comparison, on S5 swap traces of up to 32 commands. repl-short has a Transformer that learns its task.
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
  # It needs more layers, more steps and the easier loss to learn even the short traces.
  transformer:
    model: {num_hidden_layers: 4, rope_theta: 100}
    max_train_steps: 10000
    loss: reveals
models_for: {s5-swaps-reveals: [deltanet, deltanet-positive, deltaproduct]}
parameters: 100000
learning_rates: [0.004, 0.008]
report_length: 32
