// RMS normalisation with an optional gate, in one pass:  y = x / sqrt(mean(x^2) + eps) * weight * silu(gate).
// x, gate and y are [N,D], weight is [D].
#include <cmath>

#include "runtime.h"

namespace {

Index rows_in_task(const Tensor& x) { return ceil_div(8192, x.size[1]); }

INLINE float inverse_rms(const float* x, Index D, float eps) {
    Vec squares{};
    for (Index i = 0; i < D; i += LANES) {
        const Vec value = load(x + i, D - i);
        squares += value * value;
    }
    return 1.f / std::sqrt(sum(squares) * (1.f / D) + eps);
}

// Calls run(row, 1 / rms, task). A group's norms come first, so that their long latencies overlap.
template <class Run>
void for_rows(const Threads& threads, const Tensor x, float eps, Run run) {
    constexpr Index GROUP = 16;
    const Index N = x.size[0], rows = rows_in_task(x);
    parallel_for(threads, ceil_div(N, rows), [=](Index task) {
        for (Index row = task * rows, end = std::min(N, row + rows); row < end; row += GROUP) {
            const Index count = std::min(GROUP, end - row);
            float inverse[GROUP];
            for (Index i = 0; i < count; i++) inverse[i] = inverse_rms(x.at(row + i), x.size[1], eps);
            for (Index i = 0; i < count; i++) run(row + i, inverse[i], task);
        }
    });
}

}  // namespace

// t: x, weight, gate; then y.
EXPORT int rms_norm_forward(const Threads* threads, const Tensor* t, float eps) {
    const Tensor x = t[0], weight = t[1], gate = t[2], y = t[3];
    const Index D = x.size[1];
    return guarded([&] {
        for_rows(*threads, x, eps, [=](Index row, float inverse, Index) INLINE_LAMBDA {
            for (Index i = 0; i < D; i += LANES) {
                Vec out = load(x.at(row) + i, D - i) * inverse * load(weight.data + i, D - i);
                if (gate) out *= silu(load(gate.at(row) + i, D - i));
                store(y.at(row) + i, out, D - i);
            }
        });
    });
}

// t: x, weight, gate; then the gradients of y, x, weight, gate.
EXPORT int rms_norm_backward(const Threads* threads, const Tensor* t, float eps) {
    const Tensor x = t[0], weight = t[1], gate = t[2], dy = t[3], dx = t[4], dweight = t[5], dgate = t[6];
    const Index D = x.size[1], vectors = ceil_div(D, LANES), tasks = ceil_div(x.size[0], rows_in_task(x));
    return guarded([&] {
        std::vector<Vec> partials(tasks * vectors);
        Vec* partial = partials.data();
        for_rows(*threads, x, eps, [=](Index row, float inverse, Index task) INLINE_LAMBDA {
            Vec along{};  // the gradient's component along x, which normalising removes
            for (Index i = 0; i < D; i += LANES) {
                const Vec unit = load(x.at(row) + i, D - i) * inverse, w = load(weight.data + i, D - i);
                Vec g = load(dy.at(row) + i, D - i);
                if (gate) {
                    const Vec z = load(gate.at(row) + i, D - i), s = sigmoid(z);
                    store(dgate.at(row) + i, g * unit * w * silu_slope(z, s), D - i);
                    g *= z * s;
                }
                partial[task * vectors + i / LANES] += g * unit;
                along += g * w * unit;
                store(dx.at(row) + i, g * w, D - i);
            }
            const float removed = sum(along) * (1.f / D) * inverse;
            for (Index i = 0; i < D; i += LANES) {
                const Vec g = load(dx.at(row) + i, D - i) - removed * load(x.at(row) + i, D - i);
                store(dx.at(row) + i, g * inverse, D - i);
            }
        });
        add_partials(partial, tasks, vectors, dweight.data, D);
    });
}
