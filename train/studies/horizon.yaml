# Which ingredients of the recipe s5-horizon carry one layer of DeltaNet beyond the 512 swaps that it is trained on.
# These have the same width, steps and learning rate. `all` is that recipe; the others switch ingredients off.
recipe: s5-horizon
tasks:
  s5-swaps: {test_lengths: [128, 512, 1024, 2048, 4096, 10000, 30000]}
models:
  plain: &plain
    model_type: deltanet
    model: {intermediate_size: 64, use_silu: true, hard_beta: false, write_gate: false, gate_conv: false}
    gate_sparsity: 0
    gate_penalty: 0
    logit_penalty: 0
    curriculum: &random
      - {length: 0, spacing: 1}
      - {length: 1, spacing: 1}
      - {length: 2, spacing: 1}
      - {length: 4, spacing: 1}
      - {length: 8, spacing: 2}
      - {length: 16, spacing: 4, min_steps: 500}
      - {length: 32, spacing: 8}
      - {length: 64, spacing: 16}
      - {length: 128, spacing: 32}
      - {length: [32, 128, 512], spacing: [null, null, 16]}
  no-silu-or-mlp:
    <<: *plain
    model: {hard_beta: false, write_gate: false, gate_conv: false}
  exact-gates:
    model_type: deltanet
    model: {intermediate_size: 64, use_silu: true}
    logit_penalty: 0
    curriculum: *random
  periodic-traces:
    model_type: deltanet
    model: {intermediate_size: 64, use_silu: true, hard_beta: false, write_gate: false, gate_conv: false}
    gate_sparsity: 0
    gate_penalty: 0
    logit_penalty: 0
  logit-penalty:
    <<: *plain
    logit_penalty: 1.0
  all: {model_type: deltanet}
  # The recipe s5-exact, whose state is discrete. It sees at most 32 swaps.
  register:
    model: {num_heads: 1, intermediate_size: 32}
    curriculum:
      - {length: 0, spacing: 1}
      - {length: 1, spacing: 1}
      - {length: 2, spacing: 1}
      - {length: 4, spacing: 1}
      - {length: 8, spacing: 2}
      - {length: [8, 32], spacing: [1, 4, null]}
    gate_sparsity: 0
    gate_penalty: 0.1
    logit_penalty: 0
    max_train_steps: 1500
    max_restarts: 3
    tokens_per_step: 768
    optimizer: muon
    learning_rates: [0.01]
    weight_decay: 0.8
    cooldown: 0.3
    cooldown_power: 1
    verify: true
learning_rates: [0.005]
report_length: 512
report_horizon: true
