# Published results on word problems, at a small scale. Every model has negative eigenvalues, unless it is `positive`.
recipe: s3-words
tasks:
  parity: &shared
    problem: parity
    model: {num_hidden_layers: 2, num_heads: 4, head_dim: 16}
    curriculum: [{length: 3, spacing: 1}, {length: 8, spacing: 1}, {length: [3, 10, 20, 40], spacing: 1}]
    max_stage_steps: 200
    max_train_steps: 800
    tokens_per_step: 1024
    optimizer: muon
    weight_decay: 0.3  # with none, A5 and S5 are memorised at the first length
    eval_steps: 10000
    checkpointing_steps: 1000
    test_traces: 300
    test_lengths: [4, 8, 16, 32, 64, 128, 256, 512]
  s3: &group
    <<: *shared
    problem: S3
    model: {num_hidden_layers: 1, num_heads: 12, head_dim: 8}
    curriculum:
      - {length: 3, spacing: 1}
      - {length: 4, spacing: 1}
      - {length: 8, spacing: 1}
      - {length: 16, spacing: 1}
      - {length: 32, spacing: 1}
    max_stage_steps: null
    max_train_steps: 1000
  s4: {<<: *group, problem: S4, max_train_steps: 2000}
  a5: {<<: *group, problem: A5, max_train_steps: 3500}
  s5: {<<: *group, problem: S5, max_train_steps: 6000}
  arithmetic: &expressions
    <<: *shared
    problem: arithmetic
    curriculum:
      - {length: [3, 4], spacing: 1}
      - {length: [4, 5, 6, 7], spacing: 1}
      - {length: [4, 7, 8, 11], spacing: 1}
      - {length: [4, 9, 12, 15], spacing: 1}
      - {length: [4, 11, 16, 21], spacing: 1}
      - {length: [4, 13, 20, 29], spacing: 1}
      - {length: [4, 15, 27, 40], spacing: 1}
    max_stage_steps: null
    weight_decay: 0.05
    max_train_steps: 5000
  brackets: {<<: *expressions, problem: brackets}
models:
  deltanet: {model: {use_short_conv: true, use_silu: true}}
  deltanet-positive: {model_type: deltanet, model: {use_short_conv: true, use_silu: true, allow_neg_eigval: false}}
  mamba: {model: {allow_neg_eigval: true}}
  mamba-positive: {model_type: mamba}
  deltaproduct-1: {model_type: deltaproduct, model: {num_householder: 1}}
  deltaproduct-2: {model_type: deltaproduct, model: {num_householder: 2}}
  deltaproduct-3: {model_type: deltaproduct, model: {num_householder: 3}}
  deltaproduct-4: {model_type: deltaproduct, model: {num_householder: 4}}
  kda: {model: {bounded_gate: true}}
  kda-positive: {model_type: kda, model: {bounded_gate: true, allow_neg_eigval: false}}
  complex_kda:
models_for:
  parity: &signs [deltanet, deltanet-positive, mamba, mamba-positive]
  s3: [deltaproduct-1, deltaproduct-2, kda, kda-positive, complex_kda]
  s4: [deltaproduct-1, deltaproduct-2, deltaproduct-3]
  a5: [deltaproduct-1, deltaproduct-2, deltaproduct-3]
  s5: [deltaproduct-1, deltaproduct-2, deltaproduct-3, deltaproduct-4]
  arithmetic: *signs
  brackets: [deltanet, deltanet-positive]
parameters: 72000
learning_rates: [0.005, 0.01]
