# The default with --model_name_or_path: short traces and small tests, so that a pretrained model runs on a CPU.
curriculum:
  - {length: 2, spacing: 1}
  - {length: 4, spacing: 2}
  - {length: [4, 8], spacing: [1, 4, 8]}
max_train_steps: 300
tokens_per_step: 1024
learning_rate: 0.0002
logging_steps: 5
eval_steps: 100
checkpointing_steps: 100
validation_traces: 32
test_traces: 100
test_lengths: [1, 2, 4, 8, 16]
