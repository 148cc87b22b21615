# One layer of DeltaProduct learns S5 swaps by plain next-token prediction, in seconds.
model_type: deltaproduct
model:
  hidden_size: 32
  num_hidden_layers: 1
  num_heads: 4
  head_dim: 16
  intermediate_size: 32
  use_output_gate: false
variables: 5
commands: swaps
curriculum:
  - {length: 1, spacing: 1}
  - {length: 2, spacing: 1}
  - {length: 4, spacing: 1}
  - {length: 8, spacing: 2}
  - {length: 16, spacing: 4}
  - {length: 32, spacing: 8}
  - {length: 64, spacing: 8}
  # One fixed length or spacing here would be learnt as a rule.
  # Errors that average out over random swaps add up over repeated ones, so those train a more exact model.
  - {length: [64, 150], spacing: [6, 20, 64], period: [null, 2]}
max_train_steps: 1500
tokens_per_step: 768
optimizer: muon
learning_rate: 0.012
weight_decay: 0.1
cooldown: 0.7
cooldown_power: 2
max_grad_norm: 0.1  # a step has one or two traces, and a rare one could undo what is learnt
eval_steps: 1500
checkpointing_steps: 750
validation_traces: 64
