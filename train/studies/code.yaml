# Five architectures on each construct of `programs`.
recipe: code
tasks:
  copies: &programs {task: programs, task_settings: {construct: copies}, max_train_steps: 3500, tokens_per_step: 1024}
  temporaries: {<<: *programs, task_settings: {construct: temporaries}}
  counters: {<<: *programs, task_settings: {construct: counters}}
  containers: {<<: *programs, task_settings: {construct: containers}}
  aliasing: {<<: *programs, task_settings: {construct: aliasing}}
  branches: {<<: *programs, task_settings: {construct: branches}}
  loops: {<<: *programs, task_settings: {construct: loops}}
  mixed: {<<: *programs, task_settings: {construct: mixed}}
models:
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
