# The recipe for full permutations of five variables, as it stands, on three seeds.
recipe: s5-permutations
tasks:
  s5-permutations:
models:
  deltaproduct:
learning_rates: [0.004]
