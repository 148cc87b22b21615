# The interpreter learns a deterministic --automaton, and is then proved right on every word, or refuted.
task: automaton
model_type: interpreter
model:
  {hidden_size: 32, num_hidden_layers: 1, intermediate_size: 32,
   conv_size: 1, num_heads: 1, slot_size: 12, timescale: 0.1, noise: 1.5,
   state_size: 1}  # further slots would hold stale contents, which only rare words bring together
curriculum:
  - {length: [2, 4], spacing: 1}
  - {length: [4, 8], spacing: 1}
  - {length: [6, 12], spacing: 1}
  - {length: [8, 16], spacing: 1}
advance_at: 0.98
max_stage_steps: 600
gate_penalty: 0.03  # more would shut the flag on rare transitions
max_train_steps: 2400
max_restarts: 9
restart_unless_proved: true
tokens_per_step: 1024
optimizer: muon
learning_rate: 0.006
weight_decay: 0.2
cooldown: 0.5
eval_steps: 2400
checkpointing_steps: 2400
verify: true
