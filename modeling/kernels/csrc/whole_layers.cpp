// Whole layers for training, each a chain of the other kernels. All tensors are contiguous, and the last is the result.
#include <cmath>

#include "tape.h"

extern "C" Kernel linear_forward, linear_backward, short_conv_forward, short_conv_backward, rms_norm_forward,
    rms_norm_backward, swiglu_forward, swiglu_backward, delta_rule_forward, delta_rule_backward;

namespace {

Value linear(Tape& tape, Value x, Value weight, Value y = {}) {
    const Index outputs = weight.tensor.size[0];
    const Value rows = x.view({-1, weight.tensor.size[1]});
    y = y ? y.view({-1, outputs}) : tape.fresh({rows.tensor.size[0], outputs});
    return tape.run(linear_forward, linear_backward, {rows, weight}, {}, {y});
}

Value short_conv(Tape& tape, Value x, Value weight, Index B, Index T, bool activate) {
    const Index C = weight.tensor.size[0];
    const std::vector<Value> inputs{x.view({B, T, C}), weight.view({C, -1})};
    return tape.run(short_conv_forward, short_conv_backward, inputs, {}, {tape.fresh({B, T, C})}, activate);
}

Value rms_norm(Tape& tape, Value x, Value weight, Value gate, float eps) {
    const Index D = weight.numbers->count, N = x.numbers->count / D;
    const std::vector<Value> inputs{x.view({N, D}), weight, gate.view({N, D})};
    return tape.run(rms_norm_forward, rms_norm_backward, inputs, {}, {tape.fresh({N, D})}, eps);
}

Value l2_norm(Tape& tape, Value x, Index size) {
    const Value weight = tape.fresh({size});
    std::fill_n(weight.tensor.data, size, 1 / std::sqrt(double(size)));
    return rms_norm(tape, x, weight, {}, L2_EPS / size);
}

}  // namespace

// `SwiGLU` of ../../layers.py. t: x, the weights of gate, up and down; then y.
EXPORT int whole_mlp(const Threads* threads, const Tensor* t, Tape* recording) {
    return guarded([&] {
        Tape& tape = *recording;
        tape.threads = *threads;
        const Value x = tape.given(t[0]), w_gate = tape.given(t[1]), w_up = tape.given(t[2]), w_down = tape.given(t[3]);
        const Value up = linear(tape, x, w_up).view({-1}), gate = linear(tape, x, w_gate).view({-1});
        const Value hidden = tape.run(swiglu_forward, swiglu_backward, {up, gate}, {}, {tape.fresh({up.numbers->count})});
        linear(tape, hidden, w_down, tape.given(t[4]));
    });
}

// `DeltaNet` of ../../mixers/deltanet.py, from the start state. t: x [B,T,D]; the weights of the projection and the
// convolution of q, k and v; beta [B,T*n,H]; decay or absent; the weights of g or absent, the norm and o; then y.
EXPORT int whole_delta_mixer(const Threads* threads, const Tensor* t, Tape* recording, float eps, float activate) {
    return guarded([&] {
        Tape& tape = *recording;
        tape.threads = *threads;
        const Index B = t[0].size[0], T = t[0].size[1], steps = t[7].size[1], H = t[7].size[2];
        const Index K = t[1].size[0] / H, V = t[10].size[0];
        const Value x = tape.given(t[0]);
        const auto convolved = [&](int first) {
            const Value projected = linear(tape, x, tape.given(t[first]));
            return short_conv(tape, projected, tape.given(t[first + 1]), B, T, activate);
        };
        const Value q = l2_norm(tape, convolved(1), K).view({B, T, H, K});
        const Value k = l2_norm(tape, convolved(3), K).view({B, steps, H, K});
        const Value v = convolved(5).view({B, steps, H, V});
        const Value beta = tape.given(t[7]).view({B, steps, H, 1}), decay = tape.given(t[8]).view({B, T, H, -1});
        const Value o = tape.run(
            delta_rule_forward, delta_rule_backward, {q, k, v, beta, decay, {}, {}}, {tape.fresh({B, steps, H, V})},
            {tape.fresh({B, T, H, V}), tape.fresh({B, H, K, V})}, 1 / std::sqrt(double(K)));
        const Value w_gate = tape.given(t[9]), w_norm = tape.given(t[10]), w_out = tape.given(t[11]);
        const Value gated = rms_norm(tape, o, w_norm, w_gate ? linear(tape, x, w_gate) : Value{}, eps);
        linear(tape, gated, w_out, tape.given(t[12]));
    });
}

// t: the gradient of each tensor that the layer was given.
EXPORT int whole_backward(const Threads* threads, const Tensor* t, Tape* tape) {
    tape->threads = *threads;
    return guarded([&] { tape->backward(t); });
}

EXPORT Tape* new_tape() { return new (std::nothrow) Tape; }
EXPORT void delete_tape(Tape* tape) { delete tape; }
