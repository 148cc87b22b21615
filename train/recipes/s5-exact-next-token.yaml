# s5-exact, by plain next-token prediction. Both changes keep the model's one read from being spent on other tokens.
model_type: register
model: {hidden_size: 32, num_hidden_layers: 1, intermediate_size: 32, conv_size: 8}  # so the window holds a swap's names
variables: 5
commands: swaps
repeats: true  # otherwise it pays to remember which digits are taken, all in one slot
curriculum:
  - {length: 0, spacing: 1}
  - {length: 1, spacing: 1}
  - {length: 2, spacing: 1}
  - {length: 4, spacing: 1}
  - {length: 8, spacing: 2}
  - {length: [8, 32], spacing: [1, 2, 4]}
gate_penalty: 0.1
max_train_steps: 2500
max_restarts: 3
tokens_per_step: 1536
optimizer: muon
learning_rate: 0.01
weight_decay: 0.8
cooldown: 0.3
eval_steps: 2500
validation_traces: 64
verify: true
