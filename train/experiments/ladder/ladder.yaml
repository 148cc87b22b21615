# The probe's rungs, and the search on each. docs/probe.md describes them.
#
# A course has a recipe, and the tries in order. Of a try:
#   steps        those of its first round, and the most that doubling may reach.
#   settings     each applies to any architecture that has a setting of that name, unless the user gives it a value.
#   all_or_none  further settings, which make sense only together.
#   rungs        the only ones that get it; by default, all of the course's.
courses:
  words:
    recipe:
      task: word_problem
      model: {hidden_size: 32}
      curriculum:
        - {length: 4, spacing: 1}
        - {length: 8, spacing: 1}
        - {length: 16, spacing: 1}
        - {length: 32, spacing: 1}
      cooldown: 0.4
      cooldown_power: 2
      logit_penalty: 1.0  # cross-entropy does not see a drift that only tells beyond the training length
    # A convolution looks short words up, and an MLP reads a count modulo n. Either fits the training lengths without
    # tracking, so most tries all but remove them.
    tries:
      # The architecture's own gates.
      - form: product
        optimizer: muon
        learning_rate: 0.02
        weight_decay: 0.2
        tokens_per_step: 512
        steps: [300, 1200]
        settings: {intermediate_size: 4, conv_size: 1, num_heads: 2}
      # A short memory, from which a state that is rewritten at every step is learnt.
      - form: point
        optimizer: muon_stacks
        learning_rate: 0.02
        weight_decay: 0.1
        tokens_per_step: 512
        steps: [300, 2400]
        settings: {intermediate_size: 4, conv_size: 1, num_heads: 4, hidden_size: 64, timescale: 0.5}
      # A long memory, and keys of either sign.
      - form: product
        optimizer: muon
        learning_rate: 0.02
        weight_decay: 0.1
        tokens_per_step: 512
        steps: [300, 2400]
        settings: {intermediate_size: 4, conv_size: 1, num_heads: 4, timescale: 100, use_silu: false}
      # Another optimiser, and a memory between those.
      - form: point
        optimizer: adamw
        learning_rate: 0.01
        weight_decay: 0.01
        tokens_per_step: 512
        steps: [300, 4800]
        settings: {intermediate_size: 4, conv_size: 1, num_heads: 4, timescale: 8}
      # The whole block, with its convolution and its MLP.
      - form: point
        optimizer: muon
        learning_rate: 0.01
        weight_decay: 0.1
        tokens_per_step: 512
        steps: [300, 1200]
        settings: {timescale: 2}
      # Large batches, no memory in the gates, and a matrix state as one long row. It is the dearest, so it comes last.
      - form: point
        rungs: [s3, a5, s5]
        optimizer: muon_stacks
        learning_rate: 0.02
        weight_decay: 0.1
        tokens_per_step: 4096
        steps: [300, 4800]
        settings: {intermediate_size: 4, conv_size: 1, num_heads: 1, timescale: 0.05}
        all_or_none: {head_dim: 1, expand_v: 64}
  code:
    recipe:
      model: {hidden_size: 64}
      curriculum:
        - {length: 1, spacing: 1}
        - {length: 2, spacing: 1}
        - {length: 4, spacing: 1}
        - {length: 8, spacing: 2}
        - {length: 16, spacing: 4}
        - {length: [16, 32], spacing: [2, 8, 32]}
      max_stage_steps: 1000
      loss: reveals
      cooldown: 0.25
    tries:
      - optimizer: muon
        learning_rate: 0.006
        weight_decay: 0.1
        tokens_per_step: 2048
        steps: [600, 4800]
        settings: {num_heads: 2}
      - optimizer: muon
        learning_rate: 0.006
        weight_decay: 0.1
        tokens_per_step: 2048
        steps: [600, 4800]
        settings: {timescale: 16}
      - optimizer: muon
        learning_rate: 0.015
        weight_decay: 0.1
        tokens_per_step: 2048
        steps: [600, 4800]
        settings: {num_heads: 2}

# A try that names none of a rung's forms takes the first. `contains` names the rungs that are special cases of it: a
# model that tracks this one tracks those, when shown only some of the symbols. Swaps contain parity, and 3-cycles z3.
rungs:
  flip_flop:
    course: words
    forms: {bit: {problem: flip_flop}}
  parity:
    course: words
    forms: {product: {problem: parity}}
  z3:
    course: words
    forms: {product: {problem: Z3, generators: true}}
  s3:
    course: words
    contains: [parity]
    forms: {product: {problem: S3, generators: true}, point: {problem: S3_point, generators: true}}
  a5:
    course: words
    contains: [z3]
    forms: {product: {problem: A5, generators: true}, point: {problem: A5_point, generators: true}}
  s5:
    course: words
    contains: [parity, s3]
    forms: {product: {problem: S5, generators: true}, point: {problem: S5_point, generators: true}}
  repl_fixed:
    course: code
    asked_by: repl
    forms: {value: {task: pfsa, tokenizer: pfsa, swap_probabilities: [1.0]}}
  repl:
    course: code
    asked_by: repl
    contains: [repl_fixed]
    forms: {value: {task: repl}}
