# The quickstart: one layer of DeltaProduct learns S5 swaps by plain next-token prediction.
model_type: deltaproduct
model: {hidden_size: 32, num_hidden_layers: 1, num_heads: 2, head_dim: 32}
variables: 5
commands: swaps
curriculum:
  - {length: 1, spacing: 1}
  - {length: 2, spacing: 1}
  - {length: 4, spacing: 1}
  - {length: 8, spacing: 2}
  - {length: 16, spacing: 4}
  - {length: 32, spacing: 8}
  # One fixed length or spacing here would be learnt as a rule.
  - {length: [40, 96], spacing: [2, 8, 24, 64]}
max_train_steps: 2000
tokens_per_step: 2048
learning_rate: 0.006
