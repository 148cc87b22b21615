// Whole layers for training, each a chain of the other kernels. All tensors are contiguous, and the last is the result.
#include <cmath>

#include "tape.h"

extern "C" Kernel linear_forward, linear_backward, short_conv_forward, short_conv_backward, rms_norm_forward,
    rms_norm_backward, swiglu_forward, swiglu_backward, delta_rule_forward, delta_rule_backward;

namespace {

// Writes to y, if there is one.
Value linear(Tape& tape, Value x, Value weight, Value y = {}) {
    const Index outputs = weight.tensor.size[0];
    const Value rows = x.view({-1, weight.tensor.size[1]});
    y = y ? y.view({-1, outputs}) : tape.fresh({rows.tensor.size[0], outputs});
    return tape.run(linear_forward, linear_backward, {rows, weight}, {}, {y});
}

Value short_conv(Tape& tape, Value x, Value weight, Index B, bool activate) {
    const Index C = weight.tensor.size[0], T = x.numbers->count / (B * C);
    const std::vector<Value> inputs{x.view({B, T, C}), weight.view({C, -1})};
    return tape.run(short_conv_forward, short_conv_backward, inputs, {}, {tape.fresh({B, T, C})}, activate);
}

Value rms_norm(Tape& tape, Value x, Value weight, Value gate, float eps) {
    const Index D = weight.numbers->count, N = x.numbers->count / D;
    const std::vector<Value> inputs{x.view({N, D}), weight, gate.view({N, D})};
    return tape.run(rms_norm_forward, rms_norm_backward, inputs, {}, {tape.fresh({N, D})}, eps);
}

Value constant(Tape& tape, std::initializer_list<Index> shape, float value) {
    const Value x = tape.fresh(shape);
    std::fill_n(x.tensor.data, x.numbers->count, value);
    return x;
}

Value l2_norm(Tape& tape, Value x, Index size) {
    return rms_norm(tape, x, constant(tape, {size}, 1 / std::sqrt(double(size))), {}, L2_EPS / size);
}

Value swiglu(Tape& tape, Value x, Value gate) {
    const Value y = tape.fresh({x.numbers->count});
    return tape.run(swiglu_forward, swiglu_backward, {x.view({-1}), gate.view({-1})}, {}, {y});
}

// beta is [B,T*n,H], which gives the others their shapes.
Value delta_rule(Tape& tape, Value q, Value k, Value v, Value beta, Value decay, Index K, Index V, Value read = {}) {
    const Index B = beta.tensor.size[0], steps = beta.tensor.size[1], H = beta.tensor.size[2];
    const Index T = q.numbers->count / (B * H * K);
    const std::vector<Value> inputs{
        q.view({B, T, H, K}), k.view({B, steps, H, K}), v.view({B, steps, H, V}), beta.view({B, steps, H, 1}),
        decay.view({B, T, H, -1}), /* initial */ {}, read.view({B, steps, H, K})};
    const Value error = tape.fresh({B, steps, H, V}), o = tape.fresh({B, T, H, V}), last = tape.fresh({B, H, K, V});
    return tape.run(delta_rule_forward, delta_rule_backward, inputs, {error}, {o, last}, 1 / std::sqrt(double(K)));
}

}  // namespace

// `SwiGLU` of ../../layers.py.
EXPORT int whole_mlp(const Threads* threads, const Tensor* t, Tape& tape) {
    return guarded([&] {
        const auto [x, gate_proj, up_proj, down_proj, y] = tape.start<5>(threads, t);
        const Value up = linear(tape, x, up_proj), gate = linear(tape, x, gate_proj);
        linear(tape, swiglu(tape, up, gate), down_proj, y);
    });
}

// `DeltaNet` of ../../mixers/deltanet.py, from the start state. decay and g_proj may be absent.
EXPORT int whole_delta_mixer(const Threads* threads, const Tensor* t, Tape& tape, float eps, float activate) {
    return guarded([&] {
        const auto [x, q_proj, q_conv, k_proj, k_conv, v_proj, v_conv, beta, decay, g_proj, o_norm, o_proj, y] =
            tape.start<13>(threads, t);
        const Index B = x.tensor.size[0], K = q_proj.tensor.size[0] / beta.tensor.size[2], V = o_norm.tensor.size[0];
        const Value q = l2_norm(tape, short_conv(tape, linear(tape, x, q_proj), q_conv, B, activate), K);
        const Value k = l2_norm(tape, short_conv(tape, linear(tape, x, k_proj), k_conv, B, activate), K);
        const Value v = short_conv(tape, linear(tape, x, v_proj), v_conv, B, activate);
        const Value o = delta_rule(tape, q, k, v, beta, decay, K, V);
        const Value gate = g_proj ? linear(tape, x, g_proj) : Value{};
        linear(tape, rms_norm(tape, o, o_norm, gate, eps), o_proj, y);
    });
}

// `GLA` of ../../mixers/gla.py, from the start state. decay is [B,T,H,K].
EXPORT int whole_gla_mixer(const Threads* threads, const Tensor* t, Tape& tape, float eps) {
    return guarded([&] {
        const auto [x, q_proj, k_proj, v_proj, decay, g_proj, o_norm, o_proj, y] = tape.start<9>(threads, t);
        const auto [B, T, H, K] = decay.tensor.size;
        const Value q = linear(tape, x, q_proj), k = linear(tape, x, k_proj), v = linear(tape, x, v_proj);
        const Value beta = constant(tape, {B, T, H}, 1), read = constant(tape, {B, T, H, K}, 0);
        const Value o = delta_rule(tape, q, k, v, beta, decay, K, o_norm.tensor.size[0], read);
        linear(tape, rms_norm(tape, o, o_norm, linear(tape, x, g_proj), eps), o_proj, y);
    });
}

// t: the gradient of each tensor that the layer was given.
EXPORT int whole_backward(const Threads* threads, const Tensor* t, Tape& tape) {
    return guarded([&] { tape.backward(threads, t); });
}

EXPORT Tape* new_tape() { return new (std::nothrow) Tape; }
EXPORT void delete_tape(Tape* tape) { delete tape; }
