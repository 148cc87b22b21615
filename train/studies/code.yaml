# Olmo Hybrid's five models on its three tasks, and five architectures on each construct of `programs`.
# A list's indices are tokens, which a model cannot use unless it was trained on them. So the two tasks with a list are
# tested up to their longest training length, and the others at four times theirs.
recipe: code
tasks:
  tracking: &olmo
    task: olmo_tracking
    model: {hidden_size: 48, num_hidden_layers: 4, num_heads: 3, head_dim: 16, intermediate_size: 48}
    curriculum:
      - {length: 1, spacing: 1}
      - {length: [1, 2], spacing: 1}
      - {length: [2, 4], spacing: 1}
      - {length: [4, 8], spacing: [1, 2]}
      - {length: [4, 16], spacing: [1, 4]}
      - {length: [4, 16, 32], spacing: [2, 8, null]}
    max_stage_steps: 400
    max_train_steps: 2500
    tokens_per_step: 1024
    test_lengths: [4, 8, 16, 32, 64, 128]
  recall:
    <<: *olmo
    task: olmo_recall
    curriculum:
      - {length: [2, 4], spacing: 1}
      - {length: [4, 8], spacing: 1}
      - {length: [6, 12], spacing: 1}
      - {length: [8, 16], spacing: 1}
      - {length: [10, 20], spacing: 1}
      - {length: [12, 24], spacing: 1}
      - {length: [14, 28], spacing: 1}
      - {length: [4, 16, 32, 32, 32], spacing: 1}
    advance_at: 0.97
    max_train_steps: 3000
    test_lengths: [4, 8, 16, 32]
  state-recall:
    <<: *olmo
    task: olmo_state_recall
    curriculum:
      - {length: 0, spacing: 1}
      - {length: [0, 1], spacing: 1}
      - {length: [1, 2], spacing: 1}
      - {length: [2, 4], spacing: 1}
      - {length: [4, 6], spacing: 1}
      - {length: [4, 8], spacing: 1}
      - {length: [4, 8, 12], spacing: 1}
      - {length: [4, 8, 16, 16], spacing: [1, 2, 4]}
    max_stage_steps: null
    max_train_steps: 6000
    test_lengths: [4, 8, 16]
  copies: &programs {task: programs, task_settings: {construct: copies}, max_train_steps: 3500, tokens_per_step: 1024}
  temporaries: {<<: *programs, task_settings: {construct: temporaries}}
  counters: {<<: *programs, task_settings: {construct: counters}}
  containers: {<<: *programs, task_settings: {construct: containers}}
  aliasing: {<<: *programs, task_settings: {construct: aliasing}}
  branches: {<<: *programs, task_settings: {construct: branches}}
  loops: {<<: *programs, task_settings: {construct: loops}}
  mixed: {<<: *programs, task_settings: {construct: mixed}}
models:
  transformer: {search: {rope_theta: [100, 10000]}, learning_rates: [0.002, 0.006]}
  gdn: &gdn
    model_type: gated_deltanet
    model: &negative {use_silu: false}
    # The wider window reaches from a start value back to its name.
    variants: &variants [{conv_size: 4}, {conv_size: 12, timescale: 200}]
  gdn-positive: {<<: *gdn, model: &positive {<<: *negative, allow_neg_eigval: false}}
  hybrid:
    model:
      mixers: &layers [gated_deltanet, gated_deltanet, gated_deltanet, transformer]
      mixer_settings: {gated_deltanet: *negative, transformer: &attention {rope_theta: 1000000}}
    variants: *variants
  hybrid-positive:
    model_type: hybrid
    model: {mixers: *layers, mixer_settings: {gated_deltanet: *positive, transformer: *attention}}
    variants: *variants
  deltaproduct: {learning_rates: [0.005, 0.01]}
  register:
    model: {hidden_size: 32, num_hidden_layers: 1, intermediate_size: 32, num_heads: 1}
    search: {conv_size: [4, 16]}
    learning_rates: [0.004]
    weight_decay: 1.5
    gate_penalty: 0.02
  # The rest stop at 8 steps, so that their budgets go into the short case.
  transformer-conv:
    <<: &drilled
      task_settings: {drills: true}
      curriculum:
        - {length: 0, spacing: 1}
        - {length: [0, 1], spacing: 1}
        - {length: [1, 2], spacing: 1}
        - {length: [2, 4], spacing: [1, 2]}
        - {length: [4, 8], spacing: [2, 4, 8]}
      advance_at: 0.95
      max_stage_steps: 1000
      max_train_steps: 5000
    model_type: transformer
    model:
      {num_hidden_layers: 4, num_heads: 3, head_dim: 16, intermediate_size: 64, attention_conv_size: 4, rope_theta: 1000}
    learning_rates: [0.005]
  # It has the Transformer's terms, on the constructs of which only that learns the short case.
  deltaproduct-drills: {<<: *drilled, model_type: deltaproduct, learning_rates: [0.007]}
  # Drills set the variables in any order, and it is slow to learn that.
  lstm:
    model: {hidden_size: 32, intermediate_size: 32, num_hidden_layers: 1, state_size: 128, timescale: 16}
    curriculum:
      - {length: 0, spacing: 1}
      - {length: [0, 1], spacing: 1}
      - {length: [1, 2], spacing: 1}
      - {length: [2, 4], spacing: 1}
      - {length: [4, 4, 8], spacing: [1, 2, 4]}
    max_stage_steps: 2000
    max_train_steps: 13000
    weight_decay: 0.05
    cooldown: 0.5
    learning_rates: [0.004]
  # The recipe programs-exact, without its proofs.
  interpreter: &interpreter
    model: &machine {hidden_size: 32, num_hidden_layers: 1, intermediate_size: 32, num_heads: 2, conv_size: 10}
    task_settings: {drills: true}
    curriculum:
      - {length: 0, spacing: 1}
      - {length: 2, spacing: 2}
      - {length: [2, 8], spacing: [1, 4]}
    advance_at: 0.98
    max_stage_steps: 900
    max_train_steps: 2400
    max_restarts: 8
    tokens_per_step: 1536
    weight_decay: 0.5
    cooldown: 0.5
    gate_penalty: 0.3
    hard_steps: 0.5
    learning_rates: [0.01]
  # Its window holds more of a swap of two items. No start is all right on these, so it has one.
  interpreter-wide:
    {<<: *interpreter, model_type: interpreter, model: {<<: *machine, conv_size: 16}, max_train_steps: 3000, max_restarts: 0}
models_for:
  tracking: &olmos [transformer, gdn, gdn-positive, hybrid, hybrid-positive]
  recall: *olmos
  state-recall: *olmos
  copies: &scalars [deltaproduct, register, transformer-conv, lstm, interpreter]
  temporaries: *scalars
  counters: [deltaproduct, deltaproduct-drills, register, transformer-conv, lstm, interpreter]
  containers: [deltaproduct, deltaproduct-drills, register, transformer-conv, lstm, interpreter-wide]
  aliasing: &items [deltaproduct, register, transformer-conv, lstm, interpreter-wide]
  branches: *scalars
  loops: *scalars
  mixed: *items
learning_rates: [0.006]
report_length: 16
report_verdicts: true
verdict_lengths: {recall: 32, state-recall: 16}
