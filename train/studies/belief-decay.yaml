# No training: how each tracker's mass and error develop, at each precision.
kind: decay
length: 2048
traces: 8
streams:  # with a reveal after every command: random gaps would now and then make a full reveal
  adversarial-joint: {automaton: absorbing, adversarial: true}
  adversarial-marginal: {adversarial: true}
  s3: {variables: 3, random_spacing: false}
  s5: {variables: 5, random_spacing: false}
  automaton: {automaton: 0, random_spacing: false}
full_spacings: [4, 16, 64, 256, 1024]
with_full_reveals: [adversarial-marginal, s3]
