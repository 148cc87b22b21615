// M²RNN. For each token, with a state S of K rows and V columns:
//
//     Z = tanh(S W + k v^T);   S <- f S + (1 - f) Z;   o = S^T q
//
// A task owns one head of one sequence, and has its own copy of W, so that no two tasks add to the same gradient.
// Lanes are columns. The backward pass replays the head, and holds its states while it does.
#include "runtime.h"

namespace {

class Head {
  public:
    Head(const Tensor* t, Index b, Index h)
        : q(t[0]), k(t[1]), v(t[2]), forget(t[3]), W(t[4]), initial(t[5]), b(b), h(h) {
        load_matrix(W, V, weight.data());
    }

    void forward(const Tensor& o, const Tensor& final) {
        std::vector<Vec> S(size), Z(size);
        load_matrix(initial, K, S.data());
        for (Index t = 0; t < T; t++) {
            advance(t, S.data(), Z.data(), S.data());
            for (Index j = 0; j < width; j++) store_part(o.at(b, t, h), j, weighted_rows(q.at(b, t, h), S.data(), j));
        }
        store_matrix(S.data(), K, final);
    }

    // d: the gradients of o, final, q, k, v, forget, W, initial. The state's is held within ±clip, unless that is 0.
    void backward(const Tensor* d, float clip) {
        std::vector<Vec> states((T + 1) * size), candidates(T * size), G(size), dinner(size), dout(width);
        std::vector<Vec> dW(V * width), transposed(V * width);
        for (Index i = 0; i < V; i++)
            for (Index j = 0; j < V; j++) transposed[j * width + i / LANES][i % LANES] = W.at(b, h, i)[j];
        load_matrix(initial, K, states.data());
        for (Index t = 0; t < T; t++) advance(t, &states[t * size], &candidates[t * size], &states[(t + 1) * size]);

        const float limit = clip ? clip : __builtin_inff();
        load_matrix(d[1], K, G.data());
        for (Index t = T - 1; t >= 0; t--) {
            const Vec *before = &states[t * size], *after = before + size, *Z = &candidates[t * size];
            const float f = *forget.at(b, t, h), *query = q.at(b, t, h);
            for (Index j = 0; j < width; j++) {
                dout[j] = load_part(d[0].at(b, t, h), j);
                value[j] = load_part(v.at(b, t, h), j);
            }
            Vec dforget{};
            for (Index i = 0, at = 0; i < K; i++) {
                Vec dquery{}, dkey{};
                for (Index j = 0; j < width; j++, at++) {
                    const Vec g = within(G[at] + query[i] * dout[j], limit);
                    dinner[at] = g * (1 - f) * (1 - Z[at] * Z[at]);
                    G[at] = g * f;
                    dforget += g * (before[at] - Z[at]);
                    dquery += after[at] * dout[j];
                    dkey += dinner[at] * value[j];
                }
                d[2].at(b, t, h)[i] = sum(dquery);
                d[3].at(b, t, h)[i] = sum(dkey);
            }
            *d[5].at(b, t, h) = sum(dforget);
            for (Index j = 0; j < width; j++)
                store_part(d[4].at(b, t, h), j, weighted_rows(k.at(b, t, h), dinner.data(), j));
            add_product(dW.data(), V, before, 1, width * LANES, K, dinner.data());
            add_product(G.data(), K, dinner.data(), width * LANES, 1, V, transposed.data());
        }
        store_matrix(dW.data(), V, d[6]);
        store_matrix(G.data(), K, d[7]);
    }

  private:
    const Tensor q, k, v, forget;  // [B,T,H,K], [B,T,H,K], [B,T,H,V], [B,T,H,1]
    const Tensor W, initial;       // [B,H,V,V], [B,H,K,V]
    const Index b, h, T = q.size[1], K = q.size[3], V = v.size[3];
    const Index width = ceil_div(V, LANES), size = K * width;  // of a row and of a state, in vectors
    std::vector<Vec> weight = std::vector<Vec>(V * width), value = std::vector<Vec>(width);

    INLINE void advance(Index t, const Vec* before, Vec* Z, Vec* after) {
        const float f = *forget.at(b, t, h), *key = k.at(b, t, h);
        for (Index j = 0; j < width; j++) {
            const Vec part = load_part(v.at(b, t, h), j);
            for (Index i = 0; i < K; i++) Z[i * width + j] = key[i] * part;
        }
        add_product(Z, K, before, width * LANES, 1, V, weight.data());
        for (Index at = 0; at < size; at++) {
            Z[at] = hyperbolic_tangent(Z[at]);
            after[at] = f * before[at] + (1 - f) * Z[at];
        }
    }

    // out += left right, where entry (i, n) of left is the float at i * row_stride + n * inner_stride.
    INLINE void add_product(Vec* out, Index rows, const Vec* left, Index row_stride, Index inner_stride, Index inner,
                            const Vec* right) const {
        auto block = [&](auto constant, Index first, Index j) INLINE_LAMBDA {
            constexpr int height = constant;
            const float* entry = reinterpret_cast<const float*>(left) + first * row_stride;
            Vec total[height];
            UNROLL for (int i = 0; i < height; i++) total[i] = out[(first + i) * width + j];
            for (Index n = 0; n < inner; n++, entry += inner_stride)
                UNROLL for (int i = 0; i < height; i++) total[i] += entry[i * row_stride] * right[n * width + j];
            UNROLL for (int i = 0; i < height; i++) out[(first + i) * width + j] = total[i];
        };
        for (Index j = 0; j < width; j++) {
            Index i = 0;
            for (; i + 8 <= rows; i += 8) block(std::integral_constant<int, 8>{}, i, j);
            for (; i < rows; i++) block(std::integral_constant<int, 1>{}, i, j);
        }
    }

    INLINE Vec weighted_rows(const float* by, const Vec* rows, Index j) const {
        Vec total{};
        for (Index i = 0; i < K; i++) total += by[i] * rows[i * width + j];
        return total;
    }

    INLINE Vec load_part(const float* row, Index j) const { return load(row + j * LANES, V - j * LANES); }
    INLINE void store_part(float* row, Index j, Vec part) const { store(row + j * LANES, part, V - j * LANES); }

    void load_matrix(const Tensor& from, Index rows, Vec* to) const {
        for (Index at = 0; at < rows * width; at++) to[at] = load_part(from.at(b, h, at / width), at % width);
    }

    void store_matrix(const Vec* from, Index rows, const Tensor& to) const {
        for (Index at = 0; at < rows * width; at++) store_part(to.at(b, h, at / width), at % width, from[at]);
    }
};

}  // namespace

// t: q, k, v, forget, W, initial; then o, final.
EXPORT int matrix_rnn_forward(const Threads* threads, const Tensor* t, float) {
    return for_heads<Head>(*threads, t, [=](Head head) { head.forward(t[6], t[7]); });
}

EXPORT int matrix_rnn_backward(const Threads* threads, const Tensor* t, float clip) {
    return for_heads<Head>(*threads, t, [=](Head head) { head.backward(t + 6, clip); });
}
