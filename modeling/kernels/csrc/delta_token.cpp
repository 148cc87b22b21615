// One token of a delta mixer, from its projections to its normalised output: the three convolutions, the norms of q and
// k, the delta rule, and the gated norm. ../../mixers/deltanet.py is the definition.
#include <cmath>

#include "runtime.h"

namespace {

// Convolves row b of x [B,1,C], after its window [B,W-1,C], by weight [C,1,W]. Writes the window that follows.
std::vector<float> convolved(Index b, Tensor x, Tensor window, Tensor weight, Tensor next, bool activate) {
    const Index C = x.size[2], kept = window.size[1];
    std::vector<float> y(C);
    for (Index j = 0; j <= kept; j++) {
        const float* input = j < kept ? window.at(b, j) : x.at(b);
        for (Index c = 0; c < C; c++) y[c] += weight.at(c)[j] * input[c];
        if (j > 0) std::copy(input, input + C, next.at(b, j - 1));
    }
    if (activate) for_vectors(C, [&](Index c, Index count) { store(&y[c], silu(load(&y[c], count)), count); });
    return y;
}

float sum_of_squares(const float* x, Index size) {
    Vec total{};
    for_vectors(size, [&](Index i, Index count) { total += load(x + i, count) * load(x + i, count); });
    return sum(total);
}

void normalise(float* x, Index size) {
    const float factor = 1 / std::sqrt(sum_of_squares(x, size) + L2_EPS);
    for (Index i = 0; i < size; i++) x[i] *= factor;
}

// y += factor x
INLINE void add_scaled(float* __restrict y, float factor, const float* __restrict x, Index size) {
    for (Index i = 0; i < size; i++) y[i] += factor * x[i];
}

}  // namespace

// t: q, k and v, each followed by its window and its weight; beta [B,1,n*H], decay [B,1,H], [B,1,H,K] or absent,
// S [B,H,K,V], the norm's weight [V], the gate [B,1,H*V] or absent; then o [B,1,H*V], S and three windows.
EXPORT int delta_token(const Threads* threads, const Tensor* t, float eps, float activate) {
    const Tensor beta = t[9], decay = t[10], before = t[11], weight = t[12], gate = t[13], o = t[14], S = t[15];
    const Index H = S.size[1], K = S.size[2], V = S.size[3], n = beta.size[2] / H;
    return guarded([&] {
        parallel_for(*threads, S.size[0], [&](Index b) {
            auto qs = convolved(b, t[0], t[1], t[2], t[16], activate);
            auto ks = convolved(b, t[3], t[4], t[5], t[17], activate);
            auto vs = convolved(b, t[6], t[7], t[8], t[18], activate);
            for (Index h = 0; h < H; h++) {
                for (Index i = 0; i < K; i++) {
                    const float kept = !decay ? 1 : decay.size[3] ? decay.at(b, 0, h)[i] : decay.at(b)[h];
                    for (Index j = 0; j < V; j++) S.at(b, h, i)[j] = kept * before.at(b, h, i)[j];
                }

                for (Index step = h; step < n * H; step += H) {
                    float *k = &ks[step * K], *error = &vs[step * V];
                    normalise(k, K);
                    for (Index i = 0; i < K; i++) add_scaled(error, -k[i], S.at(b, h, i), V);
                    for (Index i = 0; i < K; i++) add_scaled(S.at(b, h, i), beta.at(b)[step] * k[i], error, V);
                }

                float *q = &qs[h * K], *out = o.at(b) + h * V;
                normalise(q, K);
                std::fill(out, out + V, 0.f);
                for (Index i = 0; i < K; i++) add_scaled(out, q[i] / std::sqrt(float(K)), S.at(b, h, i), V);
                const float inverse = 1 / std::sqrt(sum_of_squares(out, V) / V + eps);
                for_vectors(V, [&](Index j, Index count) {
                    const Vec y = load(out + j, count) * inverse * load(weight.data + j, count);
                    store(out + j, gate ? y * silu(load(gate.at(b) + h * V + j, count)) : y, count);
                });
            }
        });
    });
}
