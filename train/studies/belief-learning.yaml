# Linear RNNs, non-linear ones and a Transformer learn to keep a belief, from sampled streams of up to 16 commands.
recipe: s3-belief
tasks:
  s3: {max_train_steps: 5000, max_stage_steps: 800, eval_steps: 1000}
  absorbing:  # the automaton on which a linear filter's mass halves at every step
    automaton: absorbing
    curriculum: [{length: [4, 16], spacing: 1}]
    max_train_steps: 300
    test_traces: 8
models:
  deltanet: {model: {num_hidden_layers: 2, num_heads: 2, head_dim: 16, conv_size: 8, use_silu: false}}
  gated_deltaproduct: {model: {num_hidden_layers: 2, num_heads: 2, head_dim: 16, conv_size: 8, use_silu: false}}
  lstm: {model: {num_hidden_layers: 2}}
  m2rnn: {model: {num_hidden_layers: 2, num_heads: 2, head_dim: 16, conv_size: 8}}
  transformer: {model: {num_hidden_layers: 3, num_heads: 2, head_dim: 16, rope_theta: 100}}
  belief_rnn: {model: {fade_below: null}}
parameters: 48000
learning_rates: [0.004, 0.01]
report_length: 256
