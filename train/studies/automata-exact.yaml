# The interpreter learns each example automaton that a window does not solve, on seeds that played no part in tuning.
recipe: automaton-exact
tasks:
  lock: &task {automaton: lock, test_lengths: [32, 10000], test_traces: 20}
  counter: {<<: *task, automaton: counter}
  connection: {<<: *task, automaton: connection}
  tomita6: {<<: *task, automaton: tomita6}
  shells: {<<: *task, automaton: shells}
models:
  interpreter:
seeds: [201, 202, 203, 204, 205]
learning_rates: [0.006]
report_length: 10000
