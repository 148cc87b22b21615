# What theory predicts for one layer on each rung of the probe. This was written before the probes were run.
#
# `can` lists the rungs for which weights are known to exist, and `open` those that theory does not decide. Theory
# forbids the rest, in finite precision and at unbounded length. Whether training finds the weights is another matter.
# A name is a model_type, followed by any settings.
#
# Predictions for other automata follow from these. `universal` runs any automaton, given a state that is large enough.
# `reflections` is how many a step makes; it is 1 for the others that can track s5.

transformer:
  can: [flip_flop]
  why: Attention can find the last write. No fixed depth counts modulo n at every length.
gla:
  can: [flip_flop]
  why: A diagonal transition with no negative entry can hold or forget, and cannot cycle.
mamba:
  can: [flip_flop]
  why: As GLA.
mamba2:
  can: [flip_flop]
  why: As GLA.
mlstm:
  can: [flip_flop]
  why: As GLA.
fixed_point:
  can: [flip_flop]
  why: With a fixed number of sweeps, as here, it is a fixed stack of diagonal layers with no negative entry.
deltanet allow_neg_eigval=false:
  can: [flip_flop]
  why: Its eigenvalues lie in [0,1].
rwkv7:
  can: [flip_flop]
  why: Its eigenvalues are real and stay well above −1, so an alternation dies out.
mamba allow_neg_eigval=true:
  can: [flip_flop, parity]
  why: An entry of −1 alternates. Real diagonal transitions have no period 3, and commute.
mamba3:
  can: [flip_flop, parity, z3]
  why: It rotates by any angle, but its transitions commute.
deltanet:
  can: [flip_flop, parity, s3, s5]
  why: A swap is one reflection. A 3-cycle needs complex eigenvalues, and its own are real.
gated_deltanet:
  can: [flip_flop, parity, s3, s5]
  why: As DeltaNet. A positive gate leaves the eigenvalues real.
kda:
  can: [flip_flop, parity, s3, s5]
  why: As Gated DeltaNet.
rwkv7 allow_neg_eigval=true:
  can: [flip_flop, parity, s3, s5]
  why: As DeltaNet.
hybrid:
  can: [flip_flop, parity, s3, s5]
  open: [z3, a5]
  why: It has two layers, of which the first is Gated DeltaNet.
deltaproduct:
  can: [flip_flop, parity, z3, s3, a5, s5]
  reflections: 2
  why: Two reflections make a 3-cycle.
gated_deltaproduct:
  can: [flip_flop, parity, z3, s3, a5, s5]
  reflections: 2
  why: As DeltaProduct.
complex_kda:
  can: [flip_flop, parity, z3, s3, a5, s5]
  why: A signed gate and a reflection make a rotation, and A5 is a group of rotations. A swap is one reflection.
pd_ssm:
  can: [flip_flop, parity, z3, s3, a5, s5]
  universal: true
  why: Its transition can be a step of any small automaton.
register:
  can: [flip_flop, parity, z3, s3, a5, s5]
  universal: true
  why: Five slots can hold a permutation, and four heads can read it. Any automaton needs a slot for each set of states.
interpreter:
  can: [flip_flop, parity, z3, s3, a5, s5]
  universal: true
  why: Its flag is the state of a non-linear RNN, in bits.
belief_rnn:
  can: [flip_flop, parity, z3, s3, a5, s5]
  universal: true
  why: As PD-SSM.
lstm:
  can: [flip_flop, parity, z3, s3, a5, s5]
  universal: true
  why: A non-linear RNN can run any finite automaton.
gru:
  can: [flip_flop, parity, z3, s3, a5, s5]
  universal: true
  why: As the LSTM.
m2rnn:
  can: [flip_flop, parity, z3, s3, a5, s5]
  universal: true
  why: As the LSTM.

# The mixers of results/probe/held_back.py.
running_max:
  held_back: true
  can: [flip_flop]
  why: Each channel's update keeps order, so under a repeated token it settles and cannot cycle.
rotor:
  held_back: true
  can: [flip_flop, parity, z3]
  why: It rotates by any angle, but its transitions commute.
product_rnn:
  held_back: true
  can: [flip_flop, parity, z3, s3, a5, s5]
  universal: true
  why: A non-linear RNN can run any finite automaton.

# Stock architectures of transformers, with a layer of each kind. The reasons come from the code of release 5.27.
# A stack of layers none of whose transitions has a negative or complex eigenvalue cannot count modulo n, and neither
# attention, a convolution nor a mixture of experts adds that.
llama:
  can: [flip_flop]
  why: Attention with rotary positions, as the transformer.
gemma3:
  can: [flip_flop]
  why: A layer of attention in a window, and one of full attention. As the transformer.
lfm2:
  can: [flip_flop]
  why: Its gated convolution sees three tokens and keeps no other state. The rest is attention.
recurrent_gemma:
  can: [flip_flop]
  why: The RG-LRU's transition is diagonal, exp(−8 · σ(z) · softplus(Λ)), in (0,1). The rest is attention in a window.
falcon_mamba:
  can: [flip_flop]
  why: Mamba's transition is diagonal, exp(−e^A · softplus(z)), in (0,1). Normalising B, C and z changes no sign.
jamba:
  can: [flip_flop]
  why: Mamba's diagonal transition in (0,1), attention with no positions, and experts.
hf:mamba2:
  can: [flip_flop]
  why: A head's transition is one number, exp(−e^A · softplus(z)), in (0,1).
bamba:
  can: [flip_flop]
  why: Mamba-2's transition in (0,1), and then attention.
falcon_h1:
  can: [flip_flop]
  why: Mamba-2's transition in (0,1), with attention beside it in the same layer.
nemotron_h:
  can: [flip_flop]
  why: Mamba-2's transition in (0,1), with experts, attention and an MLP as layers of their own.
qwen3_next:
  can: [flip_flop]
  why: Its Gated DeltaNet has β = σ(z), so every eigenvalue lies in (0,1). The rest is attention, and experts.
qwen3_5:
  can: [flip_flop]
  why: The same gates as Qwen3-Next, with no experts.
kimi_linear:
  can: [flip_flop]
  why: >-
    KDA has a positive decay for each channel and β = σ(z). A product of two positive definite matrices has positive
    eigenvalues. The rest is latent attention, and experts.
olmo_hybrid linear_allow_neg_eigval=false:
  can: [flip_flop]
  why: With β = σ(z) its recurrence is that of Qwen3-Next.
olmo_hybrid:
  can: [flip_flop, parity, s3, s5]
  open: [z3, a5]
  why: >-
    Its Gated DeltaNet has β = 2σ(z), so a step can be a reflection, and a swap is one. A 3-cycle is beyond that layer
    alone, but it has a convolution before it and attention after it, as the hybrid has.
