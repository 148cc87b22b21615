// A filter over N states. For each token, with a non-negative matrix M, stored [from][to]:
//
//     u = M^T (b * (1 - FADE * max(0, 1 - b / faint)));   b <- u / sum(u)
//
// With a faint of 0, nothing fades.
// A task owns one head of one sequence. Lanes are the states that weight moves to. The backward pass replays the head.
#include "runtime.h"

namespace {

constexpr float LARGEST_GRADIENT = 1e30f;  // as in scans.py, which says why
constexpr float FADE = 0.1f;               // as in scans.py

INLINE float faded(float belief, float faint) {
    return belief < faint ? belief * (1 - FADE + FADE * belief / faint) : belief;
}

class Head {
  public:
    Head(const Tensor* t, Index b, Index h) : M(t[0]), initial(t[1]), b(b), h(h) {}

    void forward(const Tensor& beliefs, float faint) const {
        for (Index t = 0; t < T; t++)
            advance(t, t ? beliefs.at(b, t - 1, h) : initial.at(b, h), beliefs.at(b, t, h), faint);
    }

    void backward(const Tensor& dbeliefs, const Tensor& dM, const Tensor& dinitial, float faint) const {
        std::vector<float> beliefs((T + 1) * N), scales(T), G(N);
        std::vector<Vec> du(width);
        std::copy_n(initial.at(b, h), N, beliefs.data());
        for (Index t = 0; t < T; t++) scales[t] = advance(t, &beliefs[t * N], &beliefs[(t + 1) * N], faint);

        for (Index t = T - 1; t >= 0; t--) {
            const float *before = &beliefs[t * N], *after = before + N;
            Vec along{};
            for (Index j = 0; j < width; j++) {
                du[j] = part(G.data(), j) + part(dbeliefs.at(b, t, h), j);
                along += du[j] * part(after, j);
            }
            const float mean = sum(along);
            for (Index j = 0; j < width; j++) du[j] = within((du[j] - mean) * scales[t], LARGEST_GRADIENT);
            for (Index i = 0; i < N; i++) {
                Vec total{};
                const float weight = faded(before[i], faint);
                for (Index j = 0; j < width; j++) {
                    total += part(M.at(b, t, h) + i * N, j) * du[j];
                    store(dM.at(b, t, h) + i * N + j * LANES, weight * du[j], N - j * LANES);
                }
                G[i] = sum(total) * (before[i] < faint ? 1 - FADE + 2 * FADE * before[i] / faint : 1);
            }
        }
        std::copy_n(G.data(), N, dinitial.at(b, h));
    }

  private:
    const Tensor M, initial;  // [B,T,H,N*N], [B,H,N]
    const Index b, h, T = M.size[1], N = initial.size[2], width = ceil_div(N, LANES);

    // Returns 1 / sum(u).
    INLINE float advance(Index t, const float* before, float* after, float faint) const {
        Vec mass{};
        for (Index j = 0; j < width; j++) {
            Vec u{};
            for (Index i = 0; i < N; i++) u += faded(before[i], faint) * part(M.at(b, t, h) + i * N, j);
            store(after + j * LANES, u, N - j * LANES);
            mass += u;
        }
        const float scale = 1 / sum(mass);
        for (Index j = 0; j < width; j++) store(after + j * LANES, part(after, j) * scale, N - j * LANES);
        return scale;
    }

    INLINE Vec part(const float* row, Index j) const { return load(row + j * LANES, N - j * LANES); }
};

}  // namespace

// t: M, initial; then beliefs.
EXPORT int belief_scan_forward(const Threads* threads, const Tensor* t, float faint) {
    return for_heads<Head>(*threads, t, [=](Head head) { head.forward(t[2], faint); });
}

EXPORT int belief_scan_backward(const Threads* threads, const Tensor* t, float faint) {
    return for_heads<Head>(*threads, t, [=](Head head) { head.backward(t[2], t[3], t[4], faint); });
}
