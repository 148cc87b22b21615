// The interpreter's scan. `interpreter_scan` in ../scans.py has the formulas and the names. A task owns one sequence.
// The backward pass replays it, and keeps the working of every token.
//
// The K stores of a token follow one another. Here they are one sum: store k has the weight c_k on a slot, and what it
// leaves there at the end is c_k times the product of 1 - c_j over the later stores.
#include "matmul.h"
#include "runtime.h"

namespace {

// What one token works out.
struct Working {
    Matrix state;     // [N+1,V]: the slots before the token, and then the flag
    Matrix sources;   // [K+1,V]: the loads, and then the value v
    Matrix stored;    // [K,V]
    Matrix shares;    // [K+1,N]: how much of each store is left in each slot, and then how much of the old content
    float* operands;  // [(H+1)*V]: those of the heads, and then the flag
    float *h, *g;     // [G]: the hidden layer, before and after SiLU
    float *z, *soft;  // [Z]: the scores, and the tanh or the sigmoid of each
    float* gates;     // [K+1]: those of the stores, and then the flag's
};

class Sequence {
  public:
    Sequence(const Tensor* t, Index b)
        : M(t[0]), names(t[1]), picks(t[2]), u(t[3]), bias(t[4]), W_in{t[5].at(b), t[5].stride[1]},
          W_out{t[6].at(b), t[6].stride[1]}, initial{t[7].at(b), t[7].stride[1]}, b(b), V(t[7].size[2]) {}

    void forward(bool hard, const Tensor& hidden, const Tensor& final) const {
        const Scratch memory(SIZE);
        const Working now = working(memory.data());
        copy_state(now.state, initial);
        for (Index t = 0; t < T; t++) {
            step(t, hard, now, now.state);
            std::copy_n(now.g, G, hidden.at(b, t));
        }
        copy_state({final.at(b), V}, now.state);
    }

    // given: the gradients of hidden and final. d: those of the inputs.
    void backward(bool hard, const Tensor* given, const Tensor* d) const {
        const Scratch history((T + 1) * SIZE);
        const auto at = [&](Index t) { return working(history.data() + t * SIZE); };
        copy_state(at(0).state, initial);
        for (Index t = 0; t < T; t++) step(t, hard, at(t), at(t + 1).state);

        const Index I = (H + 1) * V;
        const Scratch memory(SIZE), turned(G * (I + Z));
        const Working grad = working(memory.data());
        const Matrix to_operands{turned.data(), I}, to_hidden{to_operands[G], G};
        transpose(to_operands, W_in, I, G);
        transpose(to_hidden, W_out, G, Z);
        const Scratch columns(V * (padded(N) + padded(K + 1)));
        const Matrix slot_columns{columns.data(), padded(N)}, source_columns{slot_columns[V], padded(K + 1)};
        copy_state(grad.state, {given[1].at(b), given[1].stride[1]});
        std::fill_n(d[1].at(b), (T + K - 1) * N, 0.f);

        for (Index t = T - 1; t >= 0; t--) {
            const Working now = at(t);
            const Matrix dnames{d[1].at(b, t), N}, doperands{grad.operands, V};
            float *dh = d[3].at(b, t), *dz = d[4].at(b, t);

            transpose(slot_columns, grad.state, N, V);
            multiply(grad.shares, now.stored, slot_columns, K, V, N, false);
            multiply(grad.stored, now.shares, grad.state, K, N, V, false);
            for (Index i = 0; i < N; i++) grad.shares[K][i] = dot(grad.state[i], now.state[i]);
            for (Index i = 0; i < N; i++) blend(grad.state[i], now.shares[K][i], grad.state[i], 0, grad.state[i]);
            shares_backward(t, now, grad, dnames);
            transpose(source_columns, now.sources, K + 1, V);
            multiply({d[0].at(b, t), K + 1}, grad.stored, source_columns, K, V, K + 1, false);
            multiply(grad.sources, transposed(matrix(M, t)), grad.stored, K + 1, K, V, false);

            float *dflag = grad.state[N], *dv = grad.sources[K];
            grad.gates[K] = dot(dflag, now.sources[K]) - dot(dflag, now.state[N]);
            blend(dv, 1, dv, now.gates[K], dflag);
            for (Index c = 0; c < V; c++) dz[c] = dv[c] * (1 - now.soft[c] * now.soft[c]);
            for (Index c = V; c < Z; c++) dz[c] = grad.gates[c - V] * now.soft[c] * (1 - now.soft[c]);

            std::copy_n(given[0].at(b, t), G, dh);
            multiply({dh, G}, Matrix{dz, 0}, to_hidden, 1, Z, G, true);
            for_vectors(G, [&](Index c, Index count) INLINE_LAMBDA {
                const Vec h = load(now.h + c, count);
                store(dh + c, load(dh + c, count) * silu_slope(h, sigmoid(h)), count);
            });
            multiply(doperands, Matrix{dh, 0}, to_operands, 1, G, I, false);
            blend(dflag, 1 - now.gates[K], dflag, 1, doperands[H]);
            multiply({d[2].at(b, t), K}, doperands, source_columns, H, V, K, false);
            multiply(grad.sources, transposed(matrix(picks, t)), doperands, K, H, V, true);
            transpose(slot_columns, now.state, N, V);
            multiply(dnames, grad.sources, slot_columns, K, V, N, true);
            multiply(grad.state, transposed(window(t)), grad.sources, N, K, V, true);
        }
        multiply({d[5].at(b), G}, transposed({at(0).operands, SIZE}), {d[3].at(b), G}, I, T, G, false);
        multiply({d[6].at(b), Z}, transposed({at(0).g, SIZE}), {d[4].at(b), Z}, G, T, Z, false);
        copy_state({d[7].at(b), V}, grad.state);
    }

  private:
    const Tensor M, names, picks, u, bias;  // [B,T,K,K+1], [B,T+K-1,N], [B,T,H,K], [B,T,G], [B,T,Z]
    const Matrix W_in, W_out, initial;      // [(H+1)*V,G], [G,Z], [N+1,V]
    const Index b, V, T = M.size[1], K = M.size[2], N = names.size[2], H = picks.size[2], G = u.size[2];
    const Index Z = V + K + 1;
    const Index SIZE = (N + 2 * K + 2) * padded(V) + (K + 1) * padded(N) + padded((H + 1) * V + 2 * G + 2 * Z + K + 1);

    // Rows start on whole vectors, since stores to part of one would stall the loads of its neighbour.
    static INLINE Index padded(Index size) { return LANES * ceil_div(size, LANES); }

    INLINE Working working(float* memory) const {
        const Matrix state{memory, padded(V)}, sources = state.from(N + 1), stored = sources.from(K + 1);
        const Matrix shares{stored[K], padded(N)};
        float *h = shares[K + 1], *operands = h + 2 * G, *z = operands + (H + 1) * V;
        return {state, sources, stored, shares, operands, h, h + G, z, z + Z, z + 2 * Z};
    }

    INLINE Matrix matrix(const Tensor& x, Index t) const { return {x.at(b, t), x.stride[2]}; }
    INLINE Matrix window(Index t) const { return {names.at(b, t), names.stride[1]}; }

    // Given `now.state`, fills in the rest of `now`. The new state goes to `after`, maybe over the old.
    void step(Index t, bool hard, const Working& now, Matrix after) const {
        multiply(now.sources, window(t), now.state, K, N, V, false);
        multiply({now.operands, V}, matrix(picks, t), now.sources, H, K, V, false);
        std::copy_n(now.state[N], V, now.operands + H * V);
        std::copy_n(u.at(b, t), G, now.h);
        multiply({now.h, G}, Matrix{now.operands, 0}, W_in, 1, (H + 1) * V, G, true);
        for_vectors(G, [&](Index c, Index count) INLINE_LAMBDA {
            store(now.g + c, silu(load(now.h + c, count)), count);
        });
        std::copy_n(bias.at(b, t), Z, now.z);
        multiply({now.z, Z}, Matrix{now.g, 0}, W_out, 1, G, Z, true);
        decide(hard, now);

        multiply(now.stored, matrix(M, t), now.sources, K, K + 1, V, false);
        for_vectors(N, [&](Index i, Index count) INLINE_LAMBDA {
            Vec left = splat(1);
            for (Index k = K - 1; k >= 0; k--) {
                const Vec weight = now.gates[k] * load(window(t)[k] + i, count);
                store(now.shares[k] + i, weight * left, count);
                left *= 1 - weight;
            }
            store(now.shares[K] + i, left, count);
        });
        for (Index i = 0; i < N; i++) blend(after[i], now.shares[K][i], now.state[i], 0, now.state[i]);
        multiply(after, transposed(now.shares), now.stored, N, K, V, true);
        blend(after[N], 1 - now.gates[K], now.state[N], now.gates[K], now.sources[K]);
    }

    // As in the reference, a hard decision is NaN wherever the soft one is.
    INLINE void decide(bool hard, const Working& now) const {
        for_vectors(V, [&](Index c, Index count) INLINE_LAMBDA {
            const Vec scores = load(now.z + c, count), soft = hyperbolic_tangent(scores);
            store(now.soft + c, soft, count);
            store(now.sources[K] + c, hard ? (scores > 0 ? splat(1) : splat(-1)) + 0 * soft : soft, count);
        });
        for_vectors(K + 1, [&](Index k, Index count) INLINE_LAMBDA {
            const Vec scores = load(now.z + V + k, count), soft = sigmoid(scores);
            store(now.soft + V + k, soft, count);
            store(now.gates + k, hard ? (scores > 0 ? splat(1) : splat(0)) + 0 * soft : soft, count);
        });
    }

    // From `grad.shares`, which it uses up, sets the first K of `grad.gates` and adds to `dnames`.
    INLINE void shares_backward(Index t, const Working& now, const Working& grad, Matrix dnames) const {
        std::fill_n(grad.gates, K, 0.f);
        for_vectors(N, [&](Index i, Index count) INLINE_LAMBDA {
            Vec dleft = load(grad.shares[K] + i, count);  // the gradient of what the stores from k on leave
            for (Index k = 0; k < K; k++) {
                const Vec ahead = load(grad.shares[k] + i, count) - dleft;
                store(grad.shares[k] + i, ahead, count);
                dleft += now.gates[k] * load(window(t)[k] + i, count) * ahead;
            }
            Vec left = splat(1);
            for (Index k = K - 1; k >= 0; k--) {
                const Vec name = load(window(t)[k] + i, count), dweight = left * load(grad.shares[k] + i, count);
                grad.gates[k] += sum(dweight * name);
                store(dnames[k] + i, load(dnames[k] + i, count) + dweight * now.gates[k], count);
                left *= 1 - now.gates[k] * name;
            }
        });
    }

    // These three work on rows of V numbers.

    INLINE void blend(float* out, float a, const float* x, float b, const float* y) const {
        for_vectors(V, [&](Index c, Index count) INLINE_LAMBDA {
            store(out + c, a * load(x + c, count) + b * load(y + c, count), count);
        });
    }

    INLINE float dot(const float* x, const float* y) const {
        Vec total{};
        for_vectors(V, [&](Index c, Index count) INLINE_LAMBDA { total += load(x + c, count) * load(y + c, count); });
        return sum(total);
    }

    void copy_state(Matrix to, Matrix from) const {
        for (Index i = 0; i <= N; i++) std::copy_n(from[i], V, to[i]);
    }
};

}  // namespace

// t: M, names, picks, u, bias, W_in, W_out, initial; then hidden, final.
EXPORT int interpreter_scan_forward(const Threads* threads, const Tensor* t, float hard) {
    return for_sequences<Sequence>(*threads, t, [=](const Sequence& each) { each.forward(hard, t[8], t[9]); });
}

EXPORT int interpreter_scan_backward(const Threads* threads, const Tensor* t, float hard) {
    return for_sequences<Sequence>(*threads, t, [=](const Sequence& each) { each.backward(hard, t + 8, t + 10); });
}
