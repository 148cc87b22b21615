# A pretrained Transformer, before and after fine-tuning on 2 million tokens of S3 traces with up to 6 swaps.
# The budget goes into one long seed, because a third of these tokens leaves it undertrained.
recipe: fine-tune
tasks:
  s3-swaps:
    variables: 3
    random_spacing: false
    # It fits dense reveals first. Then half of its steps have sparser ones.
    curriculum:
      - {length: [0, 1], spacing: 1}
      - {length: [1, 2], spacing: 1}
      - {length: [2, 4], spacing: 1}
      - {length: 6, spacing: 1, min_steps: 1200}
      - {length: 6, spacing: [1, 2, 1, 3, 1, 6]}
    advance_at: 0.88
    max_stage_steps: 1500
    max_train_steps: 4000
    tokens_per_step: 550
    loss: reveals
    dropout: false
    eval_steps: 2000
    checkpointing_steps: 500
    validation_traces: 64
    test_traces: 200
    test_lengths: [1, 2, 4, 6]
    spaced_tests: [[6, 1], [6, 2], [6, 3], [6, 6]]
models:
  after: {model_name_or_path: distilbert/distilgpt2}
  before: {model_name_or_path: distilbert/distilgpt2, max_train_steps: 0}
seeds: [0]
learning_rates: [0.0001]
report_length: 6
