# Three small pretrained models, with no training: plainly, with four examples, and through a chat template.
recipe: fine-tune
tasks:
  s3-swaps: {variables: 3, test_lengths: [1], validation_traces: 1}
  copies: {task: programs, task_settings: {construct: copies}, test_lengths: [1], validation_traces: 1}
models:
  distilgpt2: {model_name_or_path: distilbert/distilgpt2, max_train_steps: 0}
  gpt2: {model_name_or_path: openai-community/gpt2, max_train_steps: 0}
  smollm2: {model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct, max_train_steps: 0}
report_length: 1
further_tests:
  plain: &by-choice {lengths: [0, 1, 2, 4], choices: true}
  4-shot: {<<: *by-choice, num_fewshot: 4, only: [s3-swaps]}
  chat: {<<: *by-choice, chat_template: true, only: [s3-swaps, smollm2]}
