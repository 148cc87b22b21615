# One layer of five architectures on each example automaton. Theory's predictions are in results/automata.
# Every model has the same two tries, which are the probe's first and fifth: its mixer alone, and the whole block.
recipe: automaton
tasks:
  alarm: &task
    automaton: alarm
    model: {hidden_size: 32, num_hidden_layers: 1}
    max_train_steps: 1000
    weight_decay: 0.2
    test_lengths: [32, 128, 512]
    test_traces: 200
  lock: {<<: *task, automaton: lock}
  counter: {<<: *task, automaton: counter}
  connection: {<<: *task, automaton: connection}
  tomita6: {<<: *task, automaton: tomita6}
  shells: {<<: *task, automaton: shells}
models:
  transformer:
    variants: [{intermediate_size: 4, num_heads: 2}, {intermediate_size: 96, num_heads: 4}]
  gla:
    variants: [{intermediate_size: 4, num_heads: 2}, {intermediate_size: 96, num_heads: 4, timescale: 2}]
  gated_deltanet: &gated
    variants:
      - {intermediate_size: 4, conv_size: 1, num_heads: 2}
      - {intermediate_size: 96, conv_size: 4, num_heads: 4, timescale: 2}
  gated_deltaproduct: *gated
  gru:
    variants: [{intermediate_size: 4}, {intermediate_size: 96, timescale: 2}]
seeds: [11, 12, 13]
learning_rates: [0.02]
report_length: 128
report_verdicts: true
