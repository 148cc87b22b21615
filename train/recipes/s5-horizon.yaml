# One layer of DeltaNet is trained on at most 512 swaps, until its reflections are exact enough for 10,000.
model_type: deltanet
model:
  hidden_size: 32
  num_hidden_layers: 1
  num_heads: 2
  head_dim: 16
  intermediate_size: 1  # an MLP would learn to hide small errors from the loss
  use_silu: false
  hard_beta: true
  write_gate: true
  gate_conv: true
variables: 5
commands: swaps
curriculum:
  - {length: 0, spacing: 1}
  - {length: 1, spacing: 1}
  - {length: 2, spacing: 1}
  - {length: 4, spacing: 1}
  - {length: 8, spacing: 2}
  - {length: 16, spacing: 4, min_steps: 500}  # gate_sparsity shuts the gates that are not needed
  - {length: 32, spacing: 8}
  - {length: 64, spacing: 16}
  - {length: 128, spacing: 32}
  # Over T random swaps an error grows as √T, and over a repeated few as T. Reveals would let the model mend it.
  - {length: [32, 128, 512], spacing: [null, null, 16], period: [null, null, 2, 3, 5]}
loss: reveals
gate_sparsity: 0.5
gate_penalty: 1.0
logit_penalty: 1.0
max_train_steps: 6000
learning_rate: 0.005
cooldown: 0.8
cooldown_power: 2
eval_steps: 2000
checkpointing_steps: 1000
test_traces: 300
test_lengths: [128, 512, 2048, 10000]
test_floor: 0.5
