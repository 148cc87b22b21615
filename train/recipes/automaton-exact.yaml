# A register machine learns a deterministic --automaton, and is then proved right on every word, or refuted.
task: automaton
model_type: register
model: {hidden_size: 32, num_hidden_layers: 1, intermediate_size: 32, conv_size: 2, num_heads: 4}
curriculum:
  - {length: 2, spacing: 1}
  - {length: 4, spacing: 1}
  - {length: 8, spacing: 1}
  - {length: [4, 16, 32], spacing: 1}
max_stage_steps: 200
gate_penalty: 0.1
max_train_steps: 1000
max_restarts: 3
tokens_per_step: 512
optimizer: muon
learning_rate: 0.01
weight_decay: 0.8
cooldown: 0.3
eval_steps: 1000
verify: true
