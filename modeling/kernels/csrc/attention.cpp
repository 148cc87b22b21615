// Causal softmax attention with RoPE, as ../../mixers/transformer.py defines it, for training with small heads.
//
// A task owns one head of one sequence, and takes its queries a block at a time. A block's weights have a row for each
// key up to its last query, and a lane for each query, so a softmax never adds across lanes. The backward pass
// computes them again.
#include <cmath>

#include "matmul.h"
#include "runtime.h"

namespace {

constexpr Index BLOCK = 32;  // queries
constexpr int VECTORS = BLOCK / LANES;

// Calls run(offset, place in its row) for each vector of a block's weights.
template <class Run>
INLINE void for_weights(Index keys, Run run) {
    for (Index s = 0; s < keys; s++)
        UNROLL for (int i = 0; i < VECTORS; i++) run(s * BLOCK + i * LANES, i);
}

class Head {
  public:
    Head(const Tensor* t, Index b, Index h) : turns(t[3]), b(b), h(h), T(t[0].size[1]), K(t[0].size[3]) {
        rotate(q, rows_of(t[0]), 1, scale);
        rotate(k, rows_of(t[1]), 1, 1);
        for (Index s = 0; s < T; s++) std::copy_n(t[2].at(b, s, h), K, v[s]);
    }

    void forward(const Tensor& o) {
        for (Index first = 0; first < T; first += BLOCK) {
            const Index queries = std::min(BLOCK, T - first), keys = first + queries;
            const Matrix out = rows_of(o).from(first);
            weigh(first, queries);
            multiply(out, transposed(weights), v, queries, keys, K, false);
            normalise(out, out, queries);
        }
    }

    // d: the gradients of o, q, k, v.
    void backward(const Tensor* d) {
        const Scratch gradients((T + K) * BLOCK + 3 * T * K);
        const Matrix dscores{gradients.data(), BLOCK}, dout{dscores[T], K}, dq{dout[BLOCK], K}, dk{dq[T], K}, dv{dk[T], K};
        std::fill(dk[0], dv[T], 0.f);
        for (Index first = 0; first < T; first += BLOCK) {
            const Index queries = std::min(BLOCK, T - first), keys = first + queries;
            weigh(first, queries);
            normalise(dout, rows_of(d[0]).from(first), queries);
            multiply(dv, weights, dout, keys, queries, K, true);
            inner_products(dscores, v, dout, keys, queries);
            softmax_backward(dscores.data, keys);
            multiply(dq.from(first), transposed(dscores), k, queries, keys, K, false);
            multiply(dk, dscores, q.from(first), keys, queries, K, true);
        }
        rotate(rows_of(d[1]), dq, -1, scale);
        rotate(rows_of(d[2]), dk, -1, 1);
        for (Index s = 0; s < T; s++) std::copy_n(dv[s], K, d[3].at(b, s, h));
    }

  private:
    const Tensor turns;
    const Index b, h, T, K;
    const float scale = 1 / std::sqrt(float(K));
    const Scratch memory{(T + K) * BLOCK + 3 * T * K};
    const Matrix weights{memory.data(), BLOCK}, columns{weights[T], BLOCK}, q{columns[K], K}, k{q[T], K}, v{k[T], K};
    float shares[BLOCK];

    Matrix rows_of(const Tensor& x) const { return {x.at(b, 0, h), x.stride[1]}; }

    // Turns each row by its angles, or with a direction of -1 turns it back, and multiplies it by `factor`.
    void rotate(Matrix to, Matrix from, float direction, float factor) const {
        const Index half = K / 2;
        for (Index s = 0; s < T; s++)
            for_vectors(half, [&](Index i, Index count) INLINE_LAMBDA {
                const Vec cos = factor * load(turns.at(s) + i, count);
                const Vec sin = factor * direction * load(turns.at(s) + half + i, count);
                const Vec x = load(from[s] + i, count), y = load(from[s] + half + i, count);
                store(to[s] + i, x * cos - y * sin, count);
                store(to[s] + half + i, x * sin + y * cos, count);
            });
    }

    // out[s][i] = <left[s], right[i]>, and 0 past the last query.
    void inner_products(Matrix out, Matrix left, Matrix right, Index keys, Index queries) const {
        std::fill(columns[0], columns[K], 0.f);
        transpose(columns, right, queries, K);
        multiply(out, left, columns, keys, K, BLOCK, false);
    }

    // Sets the block's weights, and the shares that would make each query's sum to 1.
    void weigh(Index first, Index queries) {
        const Index keys = first + queries;
        inner_products(weights, k, q.from(first), keys, queries);
        for (Index s = first; s < keys; s++) std::fill_n(weights[s], s - first, -INFINITY);
        Vec top[VECTORS], total[VECTORS] = {};
        std::fill_n(top, VECTORS, splat(-INFINITY));
        for_weights(keys, [&](Index at, int i) INLINE_LAMBDA {
            const Vec score = load(weights.data + at);
            top[i] = score > top[i] ? score : top[i];
        });
        for_weights(keys, [&](Index at, int i) INLINE_LAMBDA {
            const Vec weight = exponential(load(weights.data + at) - top[i]);
            store(weights.data + at, weight);
            total[i] += weight;
        });
        for (Index s = first; s < keys; s++) std::fill_n(weights[s], s - first, 0.f);  // no exponential is quite 0
        for (int i = 0; i < VECTORS; i++) store(shares + i * LANES, 1 / total[i]);
    }

    // Multiplies each query's row by its share, which costs less than to multiply all its weights.
    void normalise(Matrix to, Matrix from, Index queries) const {
        for (Index i = 0; i < queries; i++)
            for (Index j = 0; j < K; j++) to[i][j] = shares[i] * from[i][j];
    }

    // Turns the gradient of the weights, with their shares held fixed, into that of the scores.
    void softmax_backward(float* d, Index keys) const {
        Vec mean[VECTORS] = {};
        for_weights(keys, [&](Index at, int i) INLINE_LAMBDA { mean[i] += load(weights.data + at) * load(d + at); });
        for (int i = 0; i < VECTORS; i++) mean[i] *= load(shares + i * LANES);
        for_weights(keys, [&](Index at, int i) INLINE_LAMBDA {
            store(d + at, load(weights.data + at) * (load(d + at) - mean[i]));
        });
    }
};

}  // namespace

// t: q, k, v [B,T,H,K], and turns [T,K], which holds each token's cosines and then its sines; then o.
EXPORT int attention_forward(const Threads* threads, const Tensor* t, float) {
    return for_heads<Head>(*threads, t, [=](Head head) { head.forward(t[4]); });
}

// t: q, k, v, turns; then the gradients of o, q, k, v, turns. The turns are constants, so theirs is 0.
EXPORT int attention_backward(const Threads* threads, const Tensor* t, float) {
    std::fill_n(t[8].data, t[8].size[0] * t[8].size[1], 0.f);
    return for_heads<Head>(*threads, t, [=](Head head) { head.backward(t + 4); });
}
