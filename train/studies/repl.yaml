# The paper's main comparison, on S5 swap traces of up to 64 commands.
recipe: s5-swaps
tasks:
  s5-swaps:
    curriculum:
      - {length: 0, spacing: 1}
      - {length: 1, spacing: 1}
      - {length: 2, spacing: 1}
      - {length: 4, spacing: 1}
      - {length: 8, spacing: 2}
      - {length: 16, spacing: 4}
      - {length: 32, spacing: 8}
      - {length: [24, 64], spacing: [1, 4, 16, 48]}
    max_train_steps: 6000
    max_stage_steps: 600
    eval_steps: 2000
    checkpointing_steps: 1000
    test_traces: 200
    spaced_tests: [[64, 1], [64, 2], [64, 4], [64, 8], [64, 16], [64, 32], [64, 64], [16, 8], [32, 8], [128, 8], [256, 8], [512, 8]]
models:
  deltanet:
  deltanet-positive: {model_type: deltanet, model: {allow_neg_eigval: false}}
  deltaproduct:
  transformer:
    model: {num_hidden_layers: 3, num_heads: 4, head_dim: 12, rope_theta: 100}
parameters: 80000
learning_rates: [0.002, 0.006]
