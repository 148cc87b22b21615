# The default for a task of your own: two layers of Gated DeltaProduct, reading bytes.
tokenizer: character
model_type: gated_deltaproduct
model: {hidden_size: 48, num_hidden_layers: 2, num_heads: 2, head_dim: 16, conv_size: 8, use_silu: false}
curriculum:
  - {length: 2, spacing: 1}
  - {length: 4, spacing: 1}
  - {length: 8, spacing: [1, 2]}
  - {length: 16, spacing: [1, 4]}
  - {length: [8, 32, 64], spacing: [1, 4, 16, null]}
max_stage_steps: 400
loss: reveals
max_train_steps: 2000
optimizer: muon
learning_rate: 0.006
weight_decay: 0.05
test_traces: 300
test_lengths: [8, 16, 32, 64, 128, 256]
