// The Householder mixer of ../../channel_mixers.py. For each row, and each of its F factors in turn:
//
//     s = silu(z);   y <- y - 2 gamma s (s . y) / (s . s + eps);   gamma = sigmoid(logit + bias)
//
// y is [N,C], and a row of `projected` has each factor's z and then its logit. LANES rows go at once, since their
// sums can share one vector. The backward pass replays them.
#include "matmul.h"
#include "runtime.h"

namespace {

class Rows {
  public:
    Rows(const Tensor* t, Index first)
        : y(t[0]), projected(t[1]), biases(t[2]), first(first), rows(std::min<Index>(LANES, y.size[0] - first)) {}

    void forward(const Tensor& out) const {
        const Scratch s(rows * C);
        for (Index f = 0; f < F; f++) reflect(f, of(f ? out : y), {s.data(), C}, of(out));
    }

    void backward(const Tensor& dout, const Tensor& dy, const Tensor& dprojected) const {
        const Scratch memory(2 * F * rows * C);
        const Matrix all{memory.data(), C};
        const auto s = [&](Index f) { return all.from(2 * f * rows); };
        const auto after = [&](Index f) { return f < 0 ? of(y) : all.from((2 * f + 1) * rows); };
        std::vector<Factor> factors(F);
        for (Index f = 0; f < F; f++) factors[f] = reflect(f, after(f - 1), s(f), after(f));

        for (Index f = F - 1; f >= 0; f--) {
            const auto [gamma, inverse, along] = factors[f];
            const Matrix given = of(f + 1 < F ? dy : dout);
            const Vec pulled = -2 * inverse * dots(s(f), given), by_along = gamma * pulled;
            const Vec by_given = -2 * gamma * inverse * along, by_s = -2 * by_along * along * inverse;
            const Vec dlogit = pulled * along * gamma * (1 - gamma);
            for (Index i = 0; i < rows; i++) {
                float* dz = dprojected.at(first + i) + f * (C + 1);
                for_vectors(C, [&](Index c, Index count) INLINE_LAMBDA {
                    const Vec g = load(given[i] + c, count), direction = load(s(f)[i] + c, count);
                    const Vec before = load(after(f - 1)[i] + c, count), z = load(factor_of(i, f) + c, count);
                    const Vec ds = by_given[i] * g + by_along[i] * before + by_s[i] * direction;
                    store(dz + c, ds * silu_slope(z, sigmoid(z)), count);
                    store(dy.at(first + i) + c, g + by_along[i] * direction, count);
                });
                dz[C] = dlogit[i];
            }
        }
    }

  private:
    struct Factor {  // a lane for each row
        Vec gamma, inverse, along;  // inverse is 1 / (s . s + eps), and along is s . y
    };

    const Tensor y, projected, biases;
    const Index first, rows, C = y.size[1], F = biases.size[0];

    Matrix of(const Tensor& x) const { return {x.at(first), x.stride[0]}; }
    INLINE const float* factor_of(Index i, Index f) const { return projected.at(first + i) + f * (C + 1); }

    INLINE Vec dots(Matrix a, Matrix b) const {
        Vec totals[LANES] = {};
        for (Index i = 0; i < rows; i++) {
            Vec total{};
            for_vectors(C, [&](Index c, Index count) INLINE_LAMBDA {
                total += load(a[i] + c, count) * load(b[i] + c, count);
            });
            totals[i] = total;
        }
        return sums(totals);
    }

    // Writes s and `after`, which may be `before`.
    Factor reflect(Index f, Matrix before, Matrix s, Matrix after) const {
        Vec logits{};
        for (Index i = 0; i < rows; i++) {
            const float* z = factor_of(i, f);
            for_vectors(C, [&](Index c, Index count) INLINE_LAMBDA {
                store(s[i] + c, silu(load(z + c, count)), count);
            });
            logits[i] = z[C];
        }
        const Factor factor{sigmoid(logits + biases.data[f]), 1 / (dots(s, s) + L2_EPS), dots(s, before)};
        const Vec share = 2 * factor.gamma * factor.inverse * factor.along;
        for (Index i = 0; i < rows; i++)
            for_vectors(C, [&](Index c, Index count) INLINE_LAMBDA {
                store(after[i] + c, load(before[i] + c, count) - share[i] * load(s[i] + c, count), count);
            });
        return factor;
    }
};

template <class Run>
int for_rows(const Threads& threads, const Tensor* t, Run run) {
    return guarded([&] {
        parallel_for(threads, ceil_div(t[0].size[0], LANES), [&](Index task) { run(Rows(t, task * LANES)); });
    });
}

}  // namespace

// t: y, projected, biases; then the result.
EXPORT int reflections_forward(const Threads* threads, const Tensor* t, float) {
    return for_rows(*threads, t, [=](const Rows& rows) { rows.forward(t[3]); });
}

// t: y, projected, biases; then the gradients of the result, y, projected, biases.
EXPORT int reflections_backward(const Threads* threads, const Tensor* t, float) {
    const Tensor dprojected = t[5], dbiases = t[6];
    if (for_rows(*threads, t, [=](const Rows& rows) { rows.backward(t[3], t[4], dprojected); })) return 1;
    const Index C = t[0].size[1];
    for (Index f = 0; f < dbiases.size[0]; f++) {
        double total = 0;
        for (Index row = 0; row < dprojected.size[0]; row++) total += dprojected.at(row)[f * (C + 1) + C];
        dbiases.data[f] = total;
    }
    return 0;
}

// `mixed` of ../../mixers/fixed_point.py, for the sweeps without a gradient. The projections never leave the cache.
// t: written, y, before, from_x, by_y, biases; then the result.
EXPORT int mixed_input(const Threads* threads, const Tensor* t, float) {
    const Tensor written = t[0], y = t[1], before = t[2], from_x = t[3], by_y = t[4], biases = t[5], out = t[6];
    const Index N = y.size[0], C = y.size[1], P = by_y.size[0], stride = ceil_div(P, LANES) * LANES;
    return guarded([&] {
        const Scratch weights(C * stride);
        const Matrix columns{weights.data(), stride};
        transpose(columns, {by_y.data, by_y.stride[0]}, P, C);
        parallel_for(*threads, ceil_div(N, LANES), [&](Index task) {
            const Index first = task * LANES, rows = std::min<Index>(LANES, N - first);
            const Scratch memory(rows * stride);
            const Tensor change{out.at(first), {rows, C}, {C, 1}}, projected{memory.data(), {rows, P}, {stride, 1}};
            for_tiles(rows, P, [&](auto&& tile) INLINE_LAMBDA {
                tile.read({from_x.at(first), P});
                tile.add(Matrix{before.at(first), C}, columns, 0, C);
                tile.write({projected.data, stride});
            });
            const float *wanted = written.at(first), *old = y.at(first);
            for (Index i = 0; i < rows * C; i++) change.data[i] = wanted[i] - old[i];
            const Tensor inputs[]{change, projected, biases};
            Rows(inputs, 0).forward(change);
            for (Index i = 0; i < rows * C; i++) change.data[i] += old[i];
        });
    });
}
