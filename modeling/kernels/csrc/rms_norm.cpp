// RMS normalisation with an optional gate, in one pass:  y = x / sqrt(mean(x^2) + eps) * weight * silu(gate).
// x, gate and y are [N,D], weight is [D]. Rows are short, so LANES of them are summed at once.
#include "runtime.h"

namespace {

Index rows_in_task(const Tensor& x) { return ceil_div(8192, x.size[1] * LANES) * LANES; }

// Lane i is the mean of term(first + i, column, count) over the columns, for the first `rows` lanes.
template <class Term>
INLINE Vec row_means(Index first, Index rows, Index D, Term term) {
    Vec totals[LANES];
    for (Index i = 0; i < LANES; i++) {
        Vec total{};
        if (i < rows) for_vectors(D, [&](Index c, Index count) INLINE_LAMBDA { total += term(first + i, c, count); });
        totals[i] = total;
    }
    return sums(totals) * (1.f / D);
}

// Calls run(first row, rows, each row's 1 / rms, task) for groups of up to LANES rows.
template <class Run>
void for_groups(const Threads& threads, const Tensor x, float eps, Run run) {
    const Index N = x.size[0], span = rows_in_task(x);
    parallel_for(threads, ceil_div(N, span), [=](Index task) {
        for (Index first = task * span, end = std::min(N, first + span); first < end; first += LANES) {
            const Index rows = std::min<Index>(LANES, end - first);
            Vec rms = eps + row_means(first, rows, x.size[1], [&](Index row, Index c, Index count) INLINE_LAMBDA {
                const Vec value = load(x.at(row) + c, count);
                return value * value;
            });
            for (int i = 0; i < LANES; i++) rms[i] = __builtin_sqrtf(rms[i]);
            run(first, rows, 1.f / rms, task);
        }
    });
}

}  // namespace

// t: x, weight, gate; then y.
EXPORT int rms_norm_forward(const Threads* threads, const Tensor* t, float eps) {
    const Tensor x = t[0], weight = t[1], gate = t[2], y = t[3];
    return guarded([&] {
        for_groups(*threads, x, eps, [=](Index first, Index rows, Vec inverse, Index) INLINE_LAMBDA {
            for (Index row = first; row < first + rows; row++)
                for_vectors(x.size[1], [&](Index c, Index count) INLINE_LAMBDA {
                    Vec out = load(x.at(row) + c, count) * inverse[row - first] * load(weight.data + c, count);
                    if (gate) out *= silu(load(gate.at(row) + c, count));
                    store(y.at(row) + c, out, count);
                });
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
        for_groups(*threads, x, eps, [=](Index first, Index rows, Vec inverse, Index task) INLINE_LAMBDA {
            // The gradient's component along x, which normalising removes. Meanwhile dx holds the whole gradient.
            const Vec along = row_means(first, rows, D, [&](Index row, Index c, Index count) INLINE_LAMBDA {
                const Vec unit = load(x.at(row) + c, count) * inverse[row - first], w = load(weight.data + c, count);
                Vec g = load(dy.at(row) + c, count);
                if (gate) {
                    const Vec z = load(gate.at(row) + c, count), s = sigmoid(z);
                    store(dgate.at(row) + c, g * unit * w * silu_slope(z, s), count);
                    g *= z * s;
                }
                partial[task * vectors + c / LANES] += g * unit;
                store(dx.at(row) + c, g * w, count);
                return g * w * unit;
            });
            const Vec removed = along * inverse;
            for (Index row = first; row < first + rows; row++)
                for_vectors(D, [&](Index c, Index count) INLINE_LAMBDA {
                    const Vec g = load(dx.at(row) + c, count) - removed[row - first] * load(x.at(row) + c, count);
                    store(dx.at(row) + c, g * inverse[row - first], count);
                });
        });
        add_partials(partial, tasks, vectors, dweight.data, D);
    });
}
