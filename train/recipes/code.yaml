# The default for the task programs and for Olmo Hybrid's tasks: two layers of DeltaProduct.
tokenizer: code
model_type: deltaproduct
model: {hidden_size: 48, num_hidden_layers: 2, num_heads: 4, head_dim: 12, conv_size: 8, use_silu: false}
curriculum:  # each early stage keeps the length before it, or a model forgets that and falls back to guessing
  - {length: 0, spacing: 1}
  - {length: [0, 1], spacing: 1}
  - {length: [1, 2], spacing: 1}
  - {length: [2, 4], spacing: 1}
  - {length: 8, spacing: [1, 2]}
  - {length: [8, 32], spacing: [1, 4, null]}
loss: reveals
max_train_steps: 4000
tokens_per_step: 1536
optimizer: muon
learning_rate: 0.01
weight_decay: 0.1
eval_steps: 2000
checkpointing_steps: 1000
test_traces: 300
test_lengths: [1, 2, 4, 8, 16, 32, 64, 128]
