# The default with a deterministic --automaton: two layers of Gated DeltaProduct give its answer after each symbol.
task: automaton
model_type: gated_deltaproduct
model: {hidden_size: 32, num_hidden_layers: 2, num_heads: 4}
curriculum:
  - {length: 4, spacing: 1}
  - {length: 8, spacing: 1}
  - {length: 16, spacing: 1}
  - {length: [4, 32, 32, 32], spacing: 1}
max_stage_steps: 200
max_train_steps: 1200
tokens_per_step: 512
optimizer: muon
learning_rate: 0.01
weight_decay: 0.1
cooldown_power: 2
logit_penalty: 1.0
