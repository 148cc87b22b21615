# The interpreter learns one construct from drills of at most 8 steps, and is then proved right on any number, or refuted.
task: programs
task_settings: {construct: branches, drills: true}
tokenizer: code
model_type: interpreter
model: {hidden_size: 32, num_hidden_layers: 1, intermediate_size: 32}
curriculum:
  - {length: 0, spacing: 1}
  - {length: 2, spacing: 2}
  - {length: [2, 8], spacing: [1, 4]}
advance_at: 0.98
max_stage_steps: 900
loss: reveals
gate_penalty: 0.3
hard_steps: 0.5
max_train_steps: 2400
max_restarts: 8
restart_unless_proved: true
tokens_per_step: 1536
optimizer: muon
learning_rate: 0.01
weight_decay: 0.5
cooldown: 0.5
eval_steps: 2400
checkpointing_steps: 2400
validation_traces: 300
test_traces: 20
test_lengths: [32, 10000]
verify: true
