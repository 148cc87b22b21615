// The half of the backward pass that sums over V: dq, dk, dr and ddecay. Once e and dv are known, every entry of S and
// of G follows its own recurrence, so a block of them can stay in registers through a chunk of tokens. A first pass
// keeps S at the start of each chunk. Then, last chunk first, S is replayed forwards and G followed backwards.
// Undoing the steps would need no replay, but would divide by a decay that may be zero.
#pragma once

#include "delta_rule.h"

template <bool GATED>
class Rows {
  public:
    // Owns `vectors` vectors of rows, from vector `first`.
    Rows(const DeltaRule& rule, const DeltaGradients& gradients, Index b, Index h, Index first, Index vectors)
        : p(rule), d(gradients), b(b), h(h), first(first), vectors(vectors) {}

    // With a scalar decay, `ddecay` [vectors,T] takes each vector's share of its gradient.
    void backward(float* ddecay) {
        const Index chunks = ceil_div(p.T, CHUNK), size = vectors * columns;
        const Scratch states((chunks + 1) * size * LANES);
        Vec *const starts = states.vectors(), *const gradient = starts + chunks * size;

        load_transposed(p.initial, &starts[0]);
        for (Index chunk = 0; chunk + 1 < chunks; chunk++) {
            enter(chunk, +1);
            pack_writes();
            for (Index i = 0; i < vectors; i++) {
                load_keys(i);
                skip_chunk(&starts[chunk * size + i * columns], &starts[(chunk + 1) * size + i * columns]);
            }
        }

        load_transposed(d.final, &gradient[0]);
        for (Index chunk = chunks - 1; chunk >= 0; chunk--) {
            enter(chunk, -1);
            pack_writes();
            for (Index s = 0; s < tokens * p.n; s++) pack(dv, s, d.v, start * p.n + s, p.n, -1.f);
            for (Index t = 0; t < tokens; t++) pack(out, t, d.o, start + t, 1, p.scale);
            for (Index i = 0; i < vectors; i++) {
                load_keys(i);
                begin_gradients(i);
                const Vec* state = &starts[chunk * size + i * columns];
                if (GATED && decay_is_mild(i)) differentiate_folded(state, &gradient[i * columns]);
                else differentiate<GATED>(state, &gradient[i * columns]);
                store_gradients(i, ddecay);
            }
        }
    }

  private:
    static constexpr int BLOCK = REGISTERS / 2, CHUNK = 16, RUN = 4;
    using Block = Vec[BLOCK];

    const DeltaRule p;
    const DeltaGradients d;
    const Index b, h, first, vectors;
    const Index columns = ceil_div(p.V, BLOCK) * BLOCK, steps = CHUNK * p.n;

    // The current chunk, contiguous and padded with zeros. u is beta e, dv is negated, and out is scale do.
    Index start = 0, tokens = 0, ahead = 0;
    const Index values = steps * columns / LANES;
    const Scratch memory{(3 * values + 4 * steps) * LANES};  // in one piece: for a short head, allocating is dear
    Vec *const u = memory.vectors(), *const dv = u + values, *const out = dv + values;
    Vec *const k = out + values, *const r = k + steps;  // k writes S, and r reads it
    Vec *const dk = r + steps, *const dr = dk + steps;
    Vec q[CHUNK], dq[CHUNK], decay[CHUNK], ddecay[CHUNK];
    Block history[GATED ? CHUNK : 1];

    void enter(Index chunk, int direction) {
        start = chunk * CHUNK;
        tokens = std::min<Index>(CHUNK, p.T - start);
        ahead = direction * CHUNK;
    }

    // The address of x[b,t,h,offset]. Prefetches the same place in the chunk that comes next.
    INLINE float* visit(const Tensor& x, Index t, Index per_token, Index offset) const {
        float* here = x.at(b, t, h) + offset;
        __builtin_prefetch(here + ahead * per_token * x.stride[1], 0, 2);
        return here;
    }

    INLINE void pack(Vec* to, Index i, const Tensor& x, Index t, Index per_token, float factor) const {
        for (Index j = 0; j < columns; j += LANES)
            to[(i * columns + j) / LANES] = factor * load(visit(x, t, per_token, j), p.V - j);
    }

    INLINE void pack_writes() {
        for (Index s = 0, step = start * p.n; s < tokens * p.n; s++, step++)
            pack(u, s, p.error, step, p.n, *visit(p.beta, step, p.n, 0));
    }

    INLINE const float* packed(const Vec* x, Index i, Index column) const {
        return reinterpret_cast<const float*>(x) + i * columns + column;
    }

    void load_keys(Index i) {
        const Index row = (first + i) * LANES, count = p.K - row;
        for (Index s = 0; s < tokens * p.n; s++) k[s] = load(visit(p.k, start * p.n + s, p.n, row), count);
        for (Index t = 0; GATED && t < tokens; t++)
            decay[t] = p.per_channel ? load(visit(p.decay, start + t, 1, row), count)
                                     : splat(*visit(p.decay, start + t, 1, 0));
    }

    void begin_gradients(Index i) {
        const Index row = (first + i) * LANES;
        for (Index t = 0; t < tokens; t++) {
            q[t] = load(visit(p.q, start + t, 1, row), p.K - row);
            dq[t] = ddecay[t] = Vec{};
        }
        for (Index s = 0; s < tokens * p.n; s++) {
            r[s] = p.read ? load(visit(p.read, start * p.n + s, p.n, row), p.K - row) : k[s];
            dk[s] = dr[s] = Vec{};
        }
    }

    void store_gradients(Index i, float* shares) const {
        const Index row = (first + i) * LANES, count = p.K - row;
        for (Index s = 0; s < tokens * p.n; s++) {
            store(visit(d.k, start * p.n + s, p.n, row), p.read ? dk[s] : dk[s] + dr[s], count);
            if (p.read) store(visit(d.read, start * p.n + s, p.n, row), dr[s], count);
        }
        for (Index t = 0; t < tokens; t++) {
            store(visit(d.q, start + t, 1, row), dq[t], count);
            if (GATED && p.per_channel) store(visit(d.decay, start + t, 1, row), ddecay[t], count);
            else if (GATED) shares[i * p.T + start + t] = sum(ddecay[t]);
        }
    }

    void load_transposed(const Tensor& from, Vec* to) const {
        std::fill(to, to + vectors * columns, Vec{});
        for (Index i = 0; from && i < std::min(vectors * LANES, p.K - first * LANES); i++)
            for (Index j = 0; j < p.V; j++)
                to[i / LANES * columns + j][i % LANES] = from.at(b, h, first * LANES + i)[j];
    }

    static INLINE void copy(const Vec* from, Vec* to) { UNROLL for (int j = 0; j < BLOCK; j++) to[j] = from[j]; }
    static INLINE void multiply(Block& x, Vec by) { UNROLL for (int j = 0; j < BLOCK; j++) x[j] *= by; }

    static INLINE void add_outer(Block& x, Vec left, const float* right) {
        UNROLL for (int j = 0; j < BLOCK; j++) x[j] += left * right[j];
    }

    // total += x . y, in runs short enough for the processor to overlap.
    template <class T>
    static INLINE void add_dot(Vec& total, const Block& x, const T* y) {
        Vec sum = total;
        UNROLL for (int run = 0; run < BLOCK; run += RUN) {
            Vec part = run ? x[run] * y[run] : sum + x[run] * y[run];
            UNROLL for (int j = run + 1; j < run + RUN; j++) part += x[j] * y[j];
            sum = run ? sum + part : part;
        }
        total = sum;
    }

    // S at the end of the chunk. Each key takes all the decay that follows it, which leaves one multiply-add a step.
    void skip_chunk(const Vec* from, Vec* to) {
        Vec remaining = splat(1.f);
        for (Index t = tokens - 1; GATED && t >= 0; t--) {
            for (Index j = 0; j < p.n; j++) k[t * p.n + j] *= remaining;
            remaining *= decay[t];
        }
        for (Index column = 0; column < columns; column += BLOCK) {
            Block s;
            copy(from + column, s);
            multiply(s, remaining);
            for (Index step = 0; step < steps; step++) add_outer(s, k[step], packed(u, step, column));
            copy(s, to + column);
        }
    }

    template <bool DECAYS>
    void differentiate(const Vec* state, Vec* gradient) {
        for (Index column = 0; column < columns; column += BLOCK) {
            replay_state<DECAYS>(state + column, column);
            follow_gradient<DECAYS>(gradient + column, column);
        }
    }

    // Whether dividing by a decay of this chunk loses at most three bits. Lanes past K don't count: they may turn to
    // NaN, but only with a decay for each channel, and then they are never stored or summed.
    bool decay_is_mild(Index i) const {
        IntVec mild = IntVec{} - 1;
        for (Index t = 0; t < tokens; t++) mild &= (decay[t] * decay[t] >= 1.f / 64) & (decay[t] * decay[t] <= 4.f);
        for (Index lane = 0; lane < std::min<Index>(LANES, p.K - (first + i) * LANES); lane++)
            if (!mild[lane]) return false;
        return true;
    }

    // The same gradients in two thirds of the time. With c the product of the chunk's decays so far, S / c and c G
    // follow the recurrence without decay, for the query c q and the keys k / c and c r. And from one token to
    // the next, decay * ddecay falls by q dq + r dr - k dk.
    void differentiate_folded(const Vec* state, Vec* gradient) {
        Vec c[CHUNK], inverse[CHUNK], product = splat(1.f);
        for (Index t = 0; t < tokens; t++) {
            c[t] = product *= decay[t];
            inverse[t] = 1.f / product;
            q[t] *= c[t];
            for (Index s = t * p.n; s < (t + 1) * p.n; s++) {
                k[s] *= inverse[t];
                r[s] *= c[t];
            }
        }
        for (Index j = 0; j < columns; j++) gradient[j] *= product;
        differentiate<false>(state, gradient);

        Vec overlap{};
        for (Index j = 0; j < columns; j++) overlap += gradient[j] * state[j];
        for (Index t = 0; t < tokens; t++) {
            ddecay[t] = overlap * inverse[t] * (t ? c[t - 1] : splat(1.f));
            overlap -= q[t] * dq[t];
            dq[t] *= c[t];
            for (Index s = t * p.n; s < (t + 1) * p.n; s++) {
                overlap += k[s] * dk[s] - r[s] * dr[s];
                dk[s] *= inverse[t];
                dr[s] *= c[t];
            }
        }
    }

    // dq and dr.
    template <bool DECAYS>
    void replay_state(const Vec* state, Index column) {
        Block s;
        copy(state, s);
        for (Index t = 0, step = 0; t < tokens; t++) {
            if (DECAYS) {
                copy(s, history[t]);
                multiply(s, decay[t]);
            }
            for (Index j = 0; j < p.n; j++, step++) {
                add_dot(dr[step], s, packed(dv, step, column));
                add_outer(s, k[step], packed(u, step, column));
            }
            add_dot(dq[t], s, packed(out, t, column));
        }
    }

    // dk and ddecay.
    template <bool DECAYS>
    void follow_gradient(Vec* gradient, Index column) {
        Block g;
        copy(gradient, g);
        for (Index t = tokens - 1, step = tokens * p.n - 1; t >= 0; t--) {
            add_outer(g, q[t], packed(out, t, column));
            for (Index j = 0; j < p.n; j++, step--) {
                add_dot(dk[step], g, packed(u, step, column));
                add_outer(g, r[step], packed(dv, step, column));
            }
            if (DECAYS) {
                add_dot(ddecay[t], g, history[t]);
                multiply(g, decay[t]);
            }
        }
        copy(g, gradient);
    }
};
