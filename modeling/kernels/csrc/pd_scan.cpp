// PD-SSM's scan over N complex numbers. For each token, with scores M, stored [to][from]:
//
//     u = decay * h;   h <- x;   h[argmax_i M[i][j]] += u[j]
//
// The backward pass gathers along the same routes, and gives M the gradient that a softmax of each column would have.
// A task owns one sequence. Lanes are the columns of M, so that its maxima and sums never cross lanes.
#include <cmath>

#include "runtime.h"

namespace {

// Complex vectors are stored as N real parts and then N imaginary parts.
class Sequence {
  public:
    Sequence(const Tensor* t, Index b) : x(t[0]), decay(t[1]), M(t[2]), initial(t[3]), b(b) {}

    // Writes each state to `states`, which is contiguous.
    void forward(const Tensor& states) const {
        float* h = states.at(b);
        const float* before = initial.at(b);
        for (Index t = 0; t < T; t++, before = h, h += 2 * N) {
            std::copy_n(x.at(b, t), 2 * N, h);
            for (Index j = 0; j < N; j += LANES) {
                const Routes routes = route(t, j);
                const Complex u = part(decay.at(b, t), j) * part(before, j);
                const Vec nan_or_zero = routes.score - routes.score;  // a score of NaN must not go unnoticed
                for (Index lane = 0; lane < std::min<Index>(LANES, N - j); lane++) {
                    h[routes.to[lane]] += u.re[lane] + nan_or_zero[lane];
                    h[N + routes.to[lane]] += u.im[lane] + nan_or_zero[lane];
                }
            }
        }
    }

    void backward(const Tensor& dh, const Tensor& dx, const Tensor& ddecay, const Tensor& dM,
                  const Tensor& dinitial) const {
        forward(ddecay);  // h, until it is overwritten from the end
        std::vector<Vec> weights(N);
        float* carried = dinitial.at(b);
        std::fill_n(carried, 2 * N, 0.f);
        for (Index t = T - 1; t >= 0; t--) {
            float* g = dx.at(b, t);
            for (Index i = 0; i < 2 * N; i++) g[i] = carried[i] + dh.at(b, t)[i];
            for (Index j = 0; j < N; j += LANES) {
                const Routes routes = route(t, j);
                const Complex d = part(decay.at(b, t), j), before = part(t ? ddecay.at(b, t - 1) : initial.at(b), j);
                const Complex du{pick(g, routes.to), pick(g + N, routes.to)};
                put(ddecay.at(b, t), j, du * before.conjugate());
                put(carried, j, du * d.conjugate());

                // Sending u to row i is worth Re(u conj(g_i)). The softmax compares that with the column's mean.
                const Complex u = d * before;
                auto worth = [&](Index i) INLINE_LAMBDA { return g[i] * u.re + g[N + i] * u.im; };
                Vec total{}, weighted{};
                for (Index i = 0; i < N; i++) {
                    weights[i] = exponential(load(M.at(b, t, i) + j, N - j) - routes.score);
                    total += weights[i];
                    weighted += weights[i] * worth(i);
                }
                const Vec scale = 1.f / total, mean = weighted * scale;
                for (Index i = 0; i < N; i++) store(dM.at(b, t, i) + j, weights[i] * scale * (worth(i) - mean), N - j);
            }
        }
    }

  private:
    struct Complex {
        Vec re, im;
        INLINE Complex operator*(const Complex& z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
        INLINE Complex conjugate() const { return {re, -im}; }
    };

    struct Routes {
        IntVec to;
        Vec score;
    };

    const Tensor x, decay, M, initial;  // [B,T,2N], [B,T,2N], [B,T,N,N], [B,2N]
    const Index b, T = M.size[1], N = M.size[2];

    // The first row with the largest score, for the columns from j on.
    INLINE Routes route(Index t, Index j) const {
        Routes best{IntVec{}, splat(-INFINITY)};
        for (int32_t i = 0; i < N; i++) {
            const Vec score = load(M.at(b, t, i) + j, N - j);
            const IntVec better = (score > best.score) | (score != score);
            best = {better ? i - IntVec{} : best.to, better ? score : best.score};
        }
        return best;
    }

    static INLINE Vec pick(const float* values, IntVec places) {
        float lanes[LANES];
        for (Index lane = 0; lane < LANES; lane++) lanes[lane] = values[places[lane]];
        return load(lanes, LANES);
    }

    INLINE Complex part(const float* z, Index j) const { return {load(z + j, N - j), load(z + N + j, N - j)}; }

    INLINE void put(float* z, Index j, const Complex& value) const {
        store(z + j, value.re, N - j);
        store(z + N + j, value.im, N - j);
    }
};

}  // namespace

// t: x, decay, M, initial; then h.
EXPORT int pd_scan_forward(const Threads* threads, const Tensor* t, float) {
    return for_sequences<Sequence>(*threads, t, [=](const Sequence& sequence) { sequence.forward(t[4]); });
}

// t: x, decay, M, initial; then the gradients of h, x, decay, M, initial.
EXPORT int pd_scan_backward(const Threads* threads, const Tensor* t, float) {
    return for_sequences<Sequence>(*threads, t, [=](const Sequence& sequence) {
        sequence.backward(t[4], t[5], t[6], t[7], t[8]);
    });
}
