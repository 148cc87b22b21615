# The default with --task pfsa: a learnt filter follows unobserved swaps of three variables.
task: pfsa
tokenizer: pfsa
model_type: belief_rnn
model: {hidden_size: 32, num_hidden_layers: 1, fade_below: 0.03}
variables: 3
curriculum:
  - {length: 2, spacing: 1}
  - {length: 4, spacing: 1}
  - {length: [8, 16], spacing: 1, full_spacing: [null, null, 8]}
max_stage_steps: 600
loss: reveals
max_train_steps: 3000
learning_rate: 0.01
validation_traces: 64
test_traces: 32
test_lengths: [16, 32, 64, 128, 256]
