# Olmo Hybrid's five models on its three tasks, at an eighth of its width, and transformers' own class beside them.
# A list's indices are tokens, which a model cannot use unless it was trained on them. So every task is judged at its
# longest training length.
recipe: code
tasks:
  tracking: &task
    task: olmo_tracking
    model: {hidden_size: 32, num_hidden_layers: 4, num_heads: 2, head_dim: 16, intermediate_size: 64}
    curriculum:
      - {length: 1, spacing: 1}
      - {length: [1, 2], spacing: 1}
      - {length: [2, 4], spacing: 1}
      - {length: [4, 8], spacing: [1, 2]}
      - {length: [4, 16], spacing: [1, 4]}
      - {length: [4, 16, 32], spacing: [2, 8, null]}
      - {length: [4, 16, 32, 64], spacing: [2, 8, null]}
    advance_at: 0.95
    max_stage_steps: 500
    max_train_steps: 4000
    tokens_per_step: 2048
    weight_decay: 0.05
    cooldown: 0.7
    test_traces: 500
    test_lengths: [4, 8, 16, 32, 64, 128]
  recall:
    <<: *task
    task: olmo_recall
    curriculum:
      - {length: [2, 4], spacing: 1}
      - {length: [4, 8], spacing: 1}
      - {length: [8, 16], spacing: 1}
      - {length: [12, 24], spacing: 1}
      - {length: [16, 32], spacing: 1}
      - {length: [24, 48], spacing: 1}
      - {length: [4, 8, 16, 32, 64, 64, 64, 64], spacing: 1}
    max_stage_steps: 1000
    max_train_steps: 9000
    test_lengths: [4, 8, 16, 32, 64]
  state-recall:
    <<: *task
    task: olmo_state_recall
    curriculum:
      - {length: 0, spacing: 1}
      - {length: [0, 1], spacing: 1}
      - {length: [1, 2], spacing: 1}
      - {length: [2, 4], spacing: [1, 2]}
      - {length: [4, 6], spacing: 2}
      - {length: [4, 8], spacing: [2, 4]}
      - {length: [8, 12], spacing: [2, 4]}
      - {length: [4, 8, 12, 16, 16, 16], spacing: [2, 4, 2, 8, null]}
    max_stage_steps: 1000
    max_train_steps: 12000
    test_lengths: [4, 8, 16]
models:
  hybrid:
    model: &hybrid
      mixers: [gated_deltanet, gated_deltanet, gated_deltanet, transformer]
      mixer_settings:
        # The convolution reaches from a start value back to its name.
        gated_deltanet: &negative {conv_size: 12, timescale: 200, use_silu: false}
        transformer: &attention {attention_conv_size: 4, rope_theta: 1000000}
    learning_rates: [0.002]
  hybrid-positive:
    model_type: hybrid
    model:
      <<: *hybrid
      mixer_settings: {gated_deltanet: &positive {<<: *negative, allow_neg_eigval: false}, transformer: *attention}
  gdn: {model_type: gated_deltanet, model: *negative}
  gdn-positive: {model_type: gated_deltanet, model: *positive}
  transformer: {model: {attention_conv_size: 4}}
  # To learn the short case of state-based recall, it needs more parameters, and longer on short traces.
  transformer-large:
    model_type: transformer
    model:
      {hidden_size: 48, num_hidden_layers: 6, num_heads: 3, intermediate_size: 96, attention_conv_size: 4, rope_theta: 1000}
    curriculum:
      - {length: 0, spacing: 1}
      - {length: [0, 1], spacing: 1}
      - {length: [1, 2], spacing: 1}
      - {length: [2, 4], spacing: 1, min_steps: 2000}
      - {length: [4, 4, 4, 8, 8, 16], spacing: [1, 2, null]}
    max_stage_steps: 2000
    weight_decay: 0.1
    learning_rates: [0.003]
  olmo_hybrid: {model: {conv_size: 12, timescale: 200}, learning_rates: [0.002]}
models_for:
  tracking: &equals [hybrid, hybrid-positive, gdn, gdn-positive, transformer, olmo_hybrid]
  recall: *equals
  state-recall: [hybrid, hybrid-positive, gdn, gdn-positive, transformer-large, olmo_hybrid]
learning_rates: [0.002, 0.004]
report_length: 16
report_verdicts: true
verdict_lengths: {tracking: 64, recall: 64, state-recall: 16}
