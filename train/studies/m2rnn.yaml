# The recipe s3-m2rnn, on five seeds that played no part in tuning it. Gated DeltaProduct has as many restarts, and a search.
recipe: s3-m2rnn
tasks:
  s3:
models:
  m2rnn:
  gated_deltaproduct:
    model: {num_heads: 4, head_dim: 8, expand_v: 1, use_silu: false}
    search: {timescale: [100, 0.5]}
    learning_rates: [0.006, 0.02]
seeds: [101, 102, 103, 104, 105]
learning_rates: [0.02]
report_length: 512
