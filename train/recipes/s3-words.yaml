# The default with --task word_problem: one layer of DeltaProduct gives running products in S3.
task: word_problem
problem: S3
model_type: deltaproduct
model: {hidden_size: 48, num_hidden_layers: 1, num_heads: 4, head_dim: 16, use_short_conv: false, use_silu: false}
curriculum:
  - {length: 2, spacing: 1}
  - {length: 4, spacing: 1}
  - {length: 8, spacing: 1}
  - {length: 16, spacing: 1}
  - {length: 32, spacing: 1}
max_train_steps: 2000
learning_rate: 0.006
