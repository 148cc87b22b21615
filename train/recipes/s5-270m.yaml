# About 270M parameters, for several GPUs. Not yet run: these values are a starting point, and not a result.
model_type: deltanet
model: {hidden_size: 1024, num_hidden_layers: 20, num_heads: 8, intermediate_size: 2688}
variables: 5
commands: permutations
curriculum:
  - {length: 4, spacing: 1, moved: 2}
  - {length: 4, spacing: 1, moved: 3}
  - {length: 8, spacing: 1}
  - {length: 16, spacing: 2}
  - {length: 32, spacing: 4}
  - {length: [64, 128], spacing: [2, 8, 32]}
max_stage_steps: 4000
max_train_steps: 30000
tokens_per_step: 131072
gradient_accumulation_steps: 4  # on 8 GPUs, a pass is then 4,096 tokens
learning_rate: 0.0003
weight_decay: 0.01
num_warmup_steps: 500
eval_steps: 1000
checkpointing_steps: 1000
