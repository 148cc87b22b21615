# belief_rnn with and without fading: with the size and schedule of belief-learning, and with the shorter recipe.
# The models that were trained without fading are also scored with it.
recipe: s3-belief
tasks:
  long:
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
  short:
models:
  plain: &plain {model_type: belief_rnn, model: {fade_below: null}}
  fading: &fading {model_type: belief_rnn}
  plain-small: {<<: *plain, parameters: null}
  fading-small: {<<: *fading, parameters: null}
models_for:
  long: [plain, fading]
  short: [plain-small, fading-small]
parameters: 48000
seeds: [0, 1, 2, 3, 4]
learning_rates: [0.01]
report_length: 256
further_tests:
  fading-in-scoring: {lengths: [128, 256], model: {fade_below: 0.03}, only: [plain, plain-small]}
