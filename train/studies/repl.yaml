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
  # A Transformer needs depth, more tokens, and a long stage of dense reveals before the sparse ones.
  transformer-conv: &transformer
    model_type: transformer
    parameters: null
    model:
      {hidden_size: 48, intermediate_size: 96, num_hidden_layers: 6, num_heads: 3, head_dim: 16, attention_conv_size: 4}
    random_spacing: false
    curriculum:
      - {length: 0, spacing: 1}
      - {length: 1, spacing: 1}
      - {length: [1, 2], spacing: 1}
      - {length: [2, 4], spacing: 1}
      - {length: [4, 8], spacing: 1}
      - {length: [8, 16], spacing: 1, min_steps: 500}
      - {length: [16, 32], spacing: 1, min_steps: 2400}
      - &sparse {length: [16, 32], spacing: [1, 1, 1, 2, 1, 1, 1, 4, 1, 1, 1, 8, 1, 1, 1, 32]}
    advance_at: 0.85
    max_stage_steps: 500
    max_train_steps: 6000
    tokens_per_step: 3072
    weight_decay: 0.1
    cooldown: 0.7
    learning_rates: [0.003]
  # In a loss on every token, the noise from the random names far outweighs the reveals.
  transformer-conv-long:
    <<: *transformer
    curriculum:
      - {length: 0, spacing: 1}
      - {length: 1, spacing: 1}
      - {length: [1, 2], spacing: 1}
      - {length: [2, 4], spacing: 1}
      - {length: [4, 8], spacing: 1}
      - {length: [8, 16], spacing: 1, min_steps: 2000}
      - {length: [16, 32], spacing: 1, min_steps: 4000}
      - *sparse
    max_train_steps: 12000
    tokens_per_step: 6144
  # Without a convolution, it needs the easier loss to learn even the short traces.
  transformer:
    model: {num_hidden_layers: 4, rope_theta: 100}
    max_train_steps: 10000
    loss: reveals
models_for:
  s5-swaps: [deltanet, deltanet-positive, deltaproduct, transformer-conv-long, transformer]
  s5-swaps-reveals: [deltanet, deltanet-positive, deltaproduct, transformer-conv, transformer]
parameters: 100000
learning_rates: [0.004, 0.008]
report_length: 32
