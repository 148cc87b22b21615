# A pretrained Transformer, before and after fine-tuning on 2 million tokens of short S3 swap traces.
# The budget goes into one long seed, because a third of these tokens leaves it undertrained.
recipe: fine-tune
tasks:
  s3-swaps:
    variables: 3
    curriculum:
      - {length: 1, spacing: 1}
      - {length: 2, spacing: 1}
      - {length: [2, 4], spacing: 1}
      - {length: [4, 8], spacing: [1, 2, 8]}
    max_stage_steps: 800
    max_train_steps: 2400
    tokens_per_step: 768
    loss: reveals
    dropout: false
    eval_steps: 600
    validation_traces: 64
    test_traces: 200
    test_lengths: [1, 2, 4, 8, 16]
    spaced_tests: [[8, 1], [8, 2], [8, 4], [8, 8]]
models:
  before: {model_name_or_path: distilbert/distilgpt2, max_train_steps: 0}
  after: {model_name_or_path: distilbert/distilgpt2}
seeds: [0]
learning_rates: [0.0001, 0.0003]
report_length: 8
