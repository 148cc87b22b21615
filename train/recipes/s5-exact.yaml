# A register machine learns S5 swaps from at most 32 of them, and is then proved right on any number.
model_type: register
model: {hidden_size: 32, num_hidden_layers: 1, intermediate_size: 32}
variables: 5
commands: swaps
curriculum:
  - {length: 0, spacing: 1}
  - {length: 1, spacing: 1}
  - {length: 2, spacing: 1}
  - {length: 4, spacing: 1}
  - {length: 8, spacing: 2}
  - {length: [8, 32], spacing: [1, 4, null]}
loss: reveals
gate_penalty: 0.1
max_train_steps: 1500
max_restarts: 3
tokens_per_step: 768
optimizer: muon
learning_rate: 0.01
weight_decay: 0.8  # keeps the scores small. A choice that saturates early leaves two variables in one slot for good
cooldown: 0.3
eval_steps: 1500
validation_traces: 64
verify: true
