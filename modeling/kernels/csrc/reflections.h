// The Householder mixer of ../../channel_mixers.py. For each row, and each of its F factors in turn:
//
//     s = silu(z);   y <- y - 2 gamma s (s . y) / (s . s + eps);   gamma = sigmoid(logit + bias)
//
// y is [N,C], and a row of `projected` has each factor's z and then its logit. LANES rows go at once, since their
// sums can share one vector. The backward pass replays them.
#pragma once

#include "matmul.h"
#include "runtime.h"

class Reflections {
  public:
    Reflections(const Tensor* t, Index first)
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

// `Mixing` of ../../mixers/fixed_point.py, without a gradient, for so few rows that their projections stay in the
// cache. Rows of by_y beyond those of the factors are projected too.
class Mixing {
  public:
    static constexpr Index BLOCK = 64;  // rows

    Mixing(const Tensor& by_y, const Tensor& biases) : biases(biases), P(by_y.size[0]), C(by_y.size[1]) {
        transpose(columns, {by_y.data, by_y.stride[0]}, P, C);
    }

    // Writes from_x + before by_y^T to `projected`, and Q (written - y) + y to `out`.
    void operator()(Index rows, Matrix written, Matrix y, Matrix before, Matrix from_x, Matrix projected,
                    Matrix out) const {
        for_tiles(rows, P, [&](auto&& tile) INLINE_LAMBDA {
            tile.read(from_x);
            tile.add(before, columns, 0, C);
            tile.write(projected);
        });
        const Tensor change{out.data, {rows, C}, {out.stride, 1}};
        const Tensor inputs[]{change, {projected.data, {rows, P}, {projected.stride, 1}}, biases};
        add_rows(rows, written, -1, y, out);
        for (Index first = 0; first < rows; first += LANES) Reflections(inputs, first).forward(change);
        add_rows(rows, out, 1, y, out);
    }

    const Tensor biases;
    const Index P, C, stride = ceil_div(P, LANES) * LANES;  // that of the projections

  private:
    const Scratch memory{C * stride};
    const Matrix columns{memory.data(), stride};

    INLINE void add_rows(Index rows, Matrix a, float sign, Matrix b, Matrix out) const {
        for (Index i = 0; i < rows; i++)
            for_vectors(C, [&](Index c, Index count) INLINE_LAMBDA {
                store(out[i] + c, load(a[i] + c, count) + sign * load(b[i] + c, count), count);
            });
    }
};
