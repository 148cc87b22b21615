# Linear RNNs, non-linear ones and a Transformer learn to keep a belief, from sampled streams of up to 16 commands.
# Each has four tries: two learning rates, by two values of one setting.
recipe: s3-belief
tasks:
  s3: &swaps
    curriculum:
      - {length: 1, spacing: 1}
      - {length: [1, 2], spacing: 1}
      - {length: [2, 4], spacing: 1}
      - {length: [4, 8], spacing: 1}
      - {length: [6, 12], spacing: 1}
      - {length: [8, 16], spacing: 1, full_spacing: [null, null, 8]}
    max_stage_steps: 350
    max_train_steps: 5000
    optimizer: muon_stacks
    weight_decay: 0.05
    cooldown: 0.6
    eval_steps: 1000
  s5: {<<: *swaps, variables: 5}
  absorbing:  # the automaton on which a linear filter's mass halves at every step
    automaton: absorbing
    curriculum: [{length: [4, 16], spacing: 1}]
    max_train_steps: 300
    test_traces: 8
models:
  deltanet:
    model: {num_hidden_layers: 2, num_heads: 2, head_dim: 16, conv_size: 8}
    search: {use_silu: [false, true]}
  gated_deltaproduct:
    model: {num_hidden_layers: 2, num_heads: 2, head_dim: 16, conv_size: 8, use_silu: false}
    search: &timescales {timescale: [8, 100]}
  lstm:
    model: {num_hidden_layers: 2}
    search: *timescales
  m2rnn:
    model: {num_hidden_layers: 2, num_heads: 2, head_dim: 16, conv_size: 8}
    search: *timescales
  transformer:  # it needs more layers than fit in the others' size
    parameters: null
    model: {hidden_size: 32, intermediate_size: 32, num_hidden_layers: 7, num_heads: 2, head_dim: 16}
    search: {rope_theta: [100, 1000]}
  belief_rnn:
    model: {fade_below: null}
    search: *timescales
parameters: 48000
learning_rates: [0.004, 0.01]
report_length: 256
