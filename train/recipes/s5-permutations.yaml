# Two layers of DeltaProduct learn full permutations of five variables, by moving two of them at first, then more.
model_type: deltaproduct
model: {hidden_size: 48, num_hidden_layers: 2, num_heads: 2, head_dim: 16, use_silu: false, conv_size: 8}
variables: 5
commands: permutations
curriculum:
  - {length: 0, spacing: 1, moved: 2}
  - {length: [1, 2], spacing: 1, moved: 2}
  - {length: 4, spacing: 1, moved: 2}
  - {length: 4, spacing: 1, moved: 3}
  - {length: 4, spacing: 1, moved: 4}
  - {length: 4, spacing: 1}
  - {length: 8, spacing: 2}
  - {length: 16, spacing: 4}
  - {length: [24, 64], spacing: [2, 8, 32]}
loss: reveals
max_train_steps: 20000
learning_rate: 0.004
eval_steps: 2000
checkpointing_steps: 2000
