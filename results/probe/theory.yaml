# What theory predicts for one layer on each rung of the probe. This was written before the probes were run.
#
# `can` lists the rungs for which weights are known to exist, and `open` those that theory does not decide. Theory
# forbids the rest, in finite precision and at unbounded length. Whether training finds the weights is another matter.
# A name is a model_type, followed by any settings.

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
  why: Two reflections make a 3-cycle.
gated_deltaproduct:
  can: [flip_flop, parity, z3, s3, a5, s5]
  why: As DeltaProduct.
complex_kda:
  can: [flip_flop, parity, z3, s3, a5, s5]
  why: A signed gate and a reflection make a rotation, and A5 is a group of rotations. A swap is one reflection.
pd_ssm:
  can: [flip_flop, parity, z3, s3, a5, s5]
  why: Its transition can be a step of any small automaton.
register:
  can: [flip_flop, parity, z3, s3, a5, s5]
  why: Five slots can hold a permutation, and four heads can read it.
belief_rnn:
  can: [flip_flop, parity, z3, s3, a5, s5]
  why: As PD-SSM.
lstm:
  can: [flip_flop, parity, z3, s3, a5, s5]
  why: A non-linear RNN can run any finite automaton.
gru:
  can: [flip_flop, parity, z3, s3, a5, s5]
  why: As the LSTM.
m2rnn:
  can: [flip_flop, parity, z3, s3, a5, s5]
  why: As the LSTM.

# The mixers of held_back.py.
running_max:
  can: [flip_flop]
  why: Each channel's update keeps order, so under a repeated token it settles and cannot cycle.
rotor:
  can: [flip_flop, parity, z3]
  why: It rotates by any angle, but its transitions commute.
product_rnn:
  can: [flip_flop, parity, z3, s3, a5, s5]
  why: A non-linear RNN can run any finite automaton.
