# M²RNN on its paper's task, beside Gated DeltaProduct. The first try of m2rnn is the recipe s3-m2rnn.
# Both have the same four tries.
recipe: s3-m2rnn
tasks:
  s3:
models:
  m2rnn:
    search: {timescale: [0.5, 100]}
  gated_deltaproduct:
    model: {num_heads: 4, head_dim: 8, expand_v: 1, use_silu: false}
    search: {timescale: [100, 0.5]}
    learning_rates: [0.006, 0.02]
learning_rates: [0.02, 0.006]
report_length: 512
