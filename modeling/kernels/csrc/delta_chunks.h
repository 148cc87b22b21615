// The backward pass for large heads, as matrix products over chunks of C tokens. It has about as many multiply-adds as
// the one that goes token by token, but reuses each number that it loads. The forward pass would gain nothing from it.
//
// Within a chunk that starts from the state S, let a_i be the decay before token i, c_i the product of a_0..a_i, and
// D_ij that of a_j+1..a_i. With one step a token, and u = beta e:
//
//     e_i = v_i - c_i S^T k_i - the sum over j < i of D_ij (k_i . k_j) u_j
//     o_i = c_i S^T q_i + the sum over j <= i of D_ij (q_i . k_j) u_j
//     S  <- c_last S + the sum over j of D_last,j k_j u_j^T
//
// This differentiates those three lines. Nothing is divided by a decay, which may be zero. C is the width
// of a vector, so a Vec holds one number for each token.
#pragma once

#include "delta_rule.h"
#include "matmul.h"

class Chunks {
  public:
    Chunks(const DeltaRule& rule, Index b, Index h) : p(rule), b(b), h(h) {}

    void backward(const DeltaGradients& d) {
        const Buffer starts(chunks * K, V), G(K, V);
        load_state(starts, p.initial);
        for (Index chunk = 0; chunk + 1 < chunks; chunk++) {
            enter(chunk, +1);
            pack(k, p.k, K);
            pack(u, p.error, V, beta);
            if (chunk + 2 < chunks) want(starts.from((chunk + 2) * K));
            advance(starts.from((chunk + 1) * K), starts.from(chunk * K));
        }

        load_state(G, d.final);
        for (Index chunk = chunks - 1; chunk >= 0; chunk--) {
            enter(chunk, -1);
            pack_queries_and_keys();
            if (chunk > 0) want(starts.from((chunk - 1) * K));
            differentiate_values(d, G);
            differentiate_keys(d, starts.from(chunk * K), G);
            for (Index i = 0; i < 2 * C; i++) scale_row(given[i], V, c[i % C]);
            if (chunk > 0 || d.initial) product(G, transposed(qk), given, K, 2 * C, V, G, c[C - 1]);
        }
        if (d.initial) store_state(d.initial, G);
    }

  private:
    static constexpr int C = LANES;

    // A matrix with its own memory. Long rows are a little longer, so that a column does not fall on few cache sets.
    struct Buffer : Matrix {
        const Scratch memory;

        Buffer(Index rows, Index columns)
            : Matrix{nullptr, columns % 128 ? columns : columns + LANES}, memory(rows * stride) {
            data = memory.data();
        }
    };

    const DeltaRule p;
    const Index b, h, chunks = ceil_div(p.T, C);
    const Index K = ceil_div(p.K, LANES) * LANES, V = ceil_div(p.V, LANES) * LANES;  // padded with zeros

    // The current chunk. A matrix of 2C rows has those of the queries, and then those of the keys.
    Index start = 0, tokens = 0, ahead = 0;
    const Buffer qk{2 * C, K}, qk_t{K, 2 * C}, u{C, V}, read{C, V};
    const Matrix k = qk.from(C);
    Vec a, beta, c, D[C], products[2 * C], weights[2 * C];  // products with the keys, and those times D

    // `given` is do, and then -dv. A name that ends in _t is a transpose.
    const Buffer error{C, V}, u_t{V, C}, given{2 * C, V}, given_t{V, 2 * C};
    const Buffer dqk{2 * C, K}, dqk_t{K, 2 * C}, written_t{K, C};

    // Rows of the next chunk. They are prefetched a few for each tile, since a burst would stall until memory answers.
    std::vector<std::pair<const float*, Index>> wanted;
    size_t fetched = 0;

    void want(Matrix state) {
        for (Index i = 0; i < K; i++) wanted.emplace_back(state[i], V);
    }

    // out = kept before + left right, where `before` is read only if it is given.
    INLINE void product(Matrix out, View left, Matrix right, Index rows, Index inner, Index columns,
                        Matrix before = {}, float kept = 1) {
        for_tiles(rows, columns, [&](auto&& tile) INLINE_LAMBDA {
            for (Index lines = 0; lines < 16 && fetched < wanted.size(); fetched++) {
                const auto [row, size] = wanted[fetched];
                for (Index j = 0; j < size; j += 16, lines++) __builtin_prefetch(row + j, 0, 2);
            }
            if (before.data) tile.read(before, kept);
            tile.add(left, right, 0, inner);
            tile.write(out);
        });
    }

    static INLINE Matrix as_matrix(Vec* rows) { return {reinterpret_cast<float*>(rows), C}; }
    static INLINE float entry(const Vec* rows, int i, int j) { return reinterpret_cast<const float*>(rows)[i * C + j]; }

    static INLINE void scale_row(float* row, Index size, float factor) {
        for (Index j = 0; j < size; j += LANES) store(row + j, factor * load(row + j));
    }

    void enter(Index chunk, int direction) {
        start = chunk * C;
        tokens = std::min<Index>(C, p.T - start);
        ahead = direction * C;
        wanted.clear();
        fetched = 0;
        Vec row{};
        float running = 1;
        for (int i = 0; i < C; i++) {
            a[i] = p.decay && i < tokens ? *p.decay.at(b, start + i, h) : 1.f;
            beta[i] = i < tokens ? *p.beta.at(b, start + i, h) : 0.f;
            c[i] = running *= a[i];
            D[i] = row = first_lanes(i) ? row * a[i] : first_lanes(i + 1) ? splat(1.f) : Vec{};
        }
    }

    // Returns the row of x at token i of the chunk, and lists the same row of the chunk that comes next.
    INLINE float* visit(const Tensor& x, Index i) {
        float* row = x.at(b, start + i, h);
        wanted.emplace_back(row + ahead * x.stride[1], x.size[3]);
        return row;
    }

    INLINE void pack(Matrix to, const Tensor& x, Index size, Vec factors = splat(1.f)) {
        std::fill(to[tokens], to[C], 0.f);
        for (Index i = 0, count = x.size[3]; i < tokens; i++) {
            const float* row = visit(x, i);
            for (Index j = 0; j < size; j += LANES) store(to[i] + j, factors[i] * load(row + j, count - j));
        }
    }

    INLINE void unpack(const Tensor& x, Matrix from, float factor = 1) {
        for (Index i = 0; i < tokens; i++)
            for_vectors(x.size[3], [&, row = visit(x, i)](Index j, Index count) INLINE_LAMBDA {
                store(row + j, factor * load(from[i] + j), count);
            });
    }

    void pack_queries_and_keys() {
        pack(qk, p.q, K, splat(p.scale));
        pack(k, p.k, K);
        transpose(qk_t, qk, 2 * C, K);
        product(as_matrix(products), qk, {qk_t.data + C, qk_t.stride}, 2 * C, K, C);
        for (int i = 0; i < 2 * C; i++) weights[i] = products[i] * D[i % C];
    }

    // The state after the chunk. Overwrites u.
    void advance(Matrix after, Matrix before) {
        for (Index j = 0; p.decay && j < C; j++) scale_row(u[j], V, D[C - 1][j]);
        product(after, transposed(k), u, K, C, V, before, c[C - 1]);
    }

    // dv and dbeta, last token first. G is the gradient of the state after the chunk.
    void differentiate_values(const DeltaGradients& d, Matrix G) {
        pack(error, p.error, V);
        pack(given, d.o, V);
        product(read, k, G, C, K, V);
        Vec dbeta[C] = {};
        for (Index column = 0; column < V; column += LANES) {
            Vec du[C];
            UNROLL for (int j = 0; j < C; j++) du[j] = entry(D, C - 1, j) * load(read[j] + column);
            UNROLL for (int i = C - 1; i >= 0; i--) {
                const Vec out = load(given[i] + column), e = load(error[i] + column);
                UNROLL for (int j = 0; j <= i; j++) du[j] += entry(weights, i, j) * out;
                const Vec negated = -beta[i] * du[i];
                UNROLL for (int j = 0; j < i; j++) du[j] += entry(weights, C + i, j) * negated;
                store(given[C + i] + column, negated);
                store(u[i] + column, beta[i] * e);
                dbeta[i] += du[i] * e;
            }
        }
        unpack(d.v, given.from(C), -1.f);
        const Vec totals = sums(dbeta);
        for (Index i = 0; i < tokens; i++) *d.beta.at(b, start + i, h) = totals[i];
    }

    // dq, dk and the decay's gradient. S is the state before the chunk.
    void differentiate_keys(const DeltaGradients& d, Matrix S, Matrix G) {
        transpose(u_t, u, C, V);
        transpose(given_t, given, 2 * C, V);

        // Through the states: what reads S, and what is written to the next one.
        product(dqk_t, S, given_t, K, V, 2 * C);
        product(written_t, G, u_t, K, V, C);
        Vec dc{}, dD[C] = {};
        for (Index i = 0; i < K; i++) {
            const Vec dq = load(dqk_t[i]), dk = load(dqk_t[i] + C), written = load(written_t[i]);
            dc += dq * load(qk_t[i]) + dk * load(qk_t[i] + C);
            dD[C - 1] += written * load(qk_t[i] + C);
            store(dqk_t[i], c * dq);
            store(dqk_t[i] + C, c * dk + D[C - 1] * written);
        }
        transpose(dqk, dqk_t, K, 2 * C);

        // Through the products within the chunk. k_i . k_j has the same gradient for both its keys.
        Vec dproducts[2 * C], mirrored[C];
        product(as_matrix(dproducts), given, u_t, 2 * C, V, C);
        for (int i = 0; i < 2 * C; i++) {
            const Vec dweights = first_lanes(i < C ? i + 1 : i - C) ? dproducts[i] : Vec{};
            dD[i % C] += dweights * products[i];
            dproducts[i] = dweights * D[i % C];
        }
        std::copy(dproducts + C, dproducts + 2 * C, mirrored);
        transpose(mirrored);
        for (int i = 0; i < C; i++) dproducts[C + i] += mirrored[i];
        product(dqk, as_matrix(dproducts), k, C, C, K, dqk);
        product(dqk.from(C), transposed(as_matrix(dproducts)), qk, C, 2 * C, K, dqk.from(C));
        unpack(d.q, dqk, p.scale);
        unpack(d.k, dqk.from(C));
        if (p.decay) differentiate_decay(d, dD, dc, overlap(G, S));
    }

    // Follows c_i = a_i c_i-1 and D_i = a_i D_i-1 backwards.
    void differentiate_decay(const DeltaGradients& d, const Vec* dD, Vec dc, float dc_last) const {
        Vec row{};
        float running = dc_last;
        for (int i = C - 1; i >= 0; i--) {
            row += dD[i];
            running += dc[i];
            if (i < tokens) *d.decay.at(b, start + i, h) = i ? sum(row * D[i - 1]) + running * c[i - 1] : running;
            row *= a[i];
            running *= a[i];
        }
    }

    float overlap(Matrix x, Matrix y) const {
        Vec totals[4] = {};
        for (Index i = 0; i < K; i += 4)
            for (Index j = 0; j < V; j += LANES)
                UNROLL for (int n = 0; n < 4; n++) totals[n] += load(x[i + n] + j) * load(y[i + n] + j);
        return sum(totals[0] + totals[1] + totals[2] + totals[3]);
    }

    void load_state(Matrix to, const Tensor& from) const {
        std::fill(to[0], to[K], 0.f);
        for (Index i = 0; from && i < p.K; i++) std::copy_n(from.at(b, h, i), p.V, to[i]);
    }

    void store_state(const Tensor& to, Matrix from) const {
        for (Index i = 0; i < p.K; i++) std::copy_n(from[i], p.V, to.at(b, h, i));
    }
};
