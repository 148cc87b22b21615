# s5-exact, for commands that permute all five variables. Its window holds a command's whole right side.
model_type: register
model: {hidden_size: 32, num_hidden_layers: 1, intermediate_size: 32, conv_size: 10}
variables: 5
commands: permutations
curriculum:
  - {length: 0, spacing: 1, moved: 2}
  - {length: 1, spacing: 1, moved: 2}
  - {length: 2, spacing: 1, moved: 2}
  - {length: 2, spacing: 1, moved: 3}
  - {length: 2, spacing: 1}
  - {length: 4, spacing: 1}
  - {length: 8, spacing: 2}
  - {length: [1, 4, 16], spacing: [1, 1, null]}  # with this much decay, a case that stops occurring is forgotten
advance_at: 0.95
loss: reveals
gate_penalty: 0.1
max_train_steps: 3500
max_restarts: 3
tokens_per_step: 1024
optimizer: muon
learning_rate: 0.006
weight_decay: 1.0
cooldown: 0.3
eval_steps: 3500
validation_traces: 64
verify: true
