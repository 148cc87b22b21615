// The register machine's scan over N slots of V numbers. For each token, with weights P, stored [to][from]:
//
//     S[i] <- sum_j P[i][j] S[j] + P[i][N] v;      o[h] = sum_i r[h][i] S[i]
//
// A task owns one sequence, and lanes are the numbers of a slot. The sources are the N slots and then v, so they are
// kept as one table of N + 1 rows, each padded to whole vectors.
#include "runtime.h"

namespace {

class Sequence {
  public:
    Sequence(const Tensor* t, Index b) : P(t[0]), v(t[1]), r(t[2]), initial(t[3]), b(b) {}

    void forward(const Tensor& o, const Tensor& final) const {
        std::vector<Vec> tables(2 * TABLE);
        Vec *before = tables.data(), *after = before + TABLE;
        load_slots(initial, before);
        for (Index t = 0; t < T; t++) {
            step(t, before, after);
            for (Index h = 0; h < H; h++)
                for (Index c = 0; c < W; c++)
                    store(o.at(b, t, h) + c * LANES, blend(r.at(b, t, h), after + c, N), V - c * LANES);
            std::swap(before, after);
        }
        store_slots(before, final);
    }

    void backward(const Tensor& d_o, const Tensor& d_final, const Tensor& dP, const Tensor& dv, const Tensor& dr,
                  const Tensor& d_initial) const {
        const Scratch scratch((T + 1) * TABLE * LANES);
        Vec* const history = reinterpret_cast<Vec*>(scratch.data());
        load_slots(initial, history);
        for (Index t = 0; t < T; t++) step(t, history + t * TABLE, history + (t + 1) * TABLE);

        std::vector<Vec> tables(2 * TABLE), d_read(W);
        Vec *d_after = tables.data(), *d_before = d_after + TABLE;
        load_slots(d_final, d_after);
        for (Index t = T - 1; t >= 0; t--) {
            const Vec* before = history + t * TABLE;
            for (Index h = 0; h < H; h++) {
                load_row(d_o.at(b, t, h), d_read.data());
                dot_rows(d_read.data(), before + TABLE, N, dr.at(b, t, h));
                for (Index i = 0; i < N; i++)
                    for (Index c = 0; c < W; c++) d_after[i * W + c] += r.at(b, t, h)[i] * d_read[c];
            }
            for (Index i = 0; i < N; i++) dot_rows(d_after + i * W, before, N + 1, dP.at(b, t, i));
            for (Index j = 0; j <= N; j++)
                for (Index c = 0; c < W; c++) d_before[j * W + c] = blend(P.at(b, t) + j, d_after + c, N, P.stride[2]);
            store_row(d_before + N * W, dv.at(b, t));
            std::swap(d_after, d_before);
        }
        store_slots(d_after, d_initial);
    }

  private:
    const Tensor P, v, r, initial;  // [B,T,N,N+1], [B,T,V], [B,T,H,N], [B,N,V]
    const Index b, T = P.size[1], N = P.size[2], H = r.size[2], V = v.size[2];
    const Index W = ceil_div(V, LANES), TABLE = (N + 1) * W;  // the vectors in a row, and in a table

    // Puts this token's v into the last row of `before`, and the new slots into `after`.
    INLINE void step(Index t, Vec* before, Vec* after) const {
        load_row(v.at(b, t), before + N * W);
        for (Index i = 0; i < N; i++)
            for (Index c = 0; c < W; c++) after[i * W + c] = blend(P.at(b, t, i), before + c, N + 1);
    }

    // The weighted sum down one column of a table. With weights of 0 and a single 1, it is an exact copy.
    INLINE Vec blend(const float* weights, const Vec* column, Index rows, Index stride = 1) const {
        Vec total{};
        for (Index j = 0; j < rows; j++) total += weights[j * stride] * column[j * W];
        return total;
    }

    // out[j] = the dot product of `row` with row j of the table.
    INLINE void dot_rows(const Vec* row, const Vec* table, Index rows, float* out) const {
        for_vectors(rows, [&](Index first, Index count) INLINE_LAMBDA {
            Vec products[LANES] = {};
            for (Index j = 0; j < count; j++)
                for (Index c = 0; c < W; c++) products[j] += row[c] * table[(first + j) * W + c];
            store(out + first, sums(products), count);
        });
    }

    INLINE void load_row(const float* from, Vec* row) const {
        for (Index c = 0; c < W; c++) row[c] = load(from + c * LANES, V - c * LANES);
    }

    INLINE void store_row(const Vec* row, float* to) const {
        for (Index c = 0; c < W; c++) store(to + c * LANES, row[c], V - c * LANES);
    }

    void load_slots(const Tensor& slots, Vec* table) const {
        for (Index i = 0; i < N; i++) load_row(slots.at(b, i), table + i * W);
    }

    void store_slots(const Vec* table, const Tensor& slots) const {
        for (Index i = 0; i < N; i++) store_row(table + i * W, slots.at(b, i));
    }
};

}  // namespace

// t: P, v, r, initial; then o, final.
EXPORT int register_scan_forward(const Threads* threads, const Tensor* t, float) {
    return for_sequences<Sequence>(*threads, t, [=](const Sequence& sequence) { sequence.forward(t[4], t[5]); });
}

// t: P, v, r, initial; then the gradients of o, final, P, v, r, initial.
EXPORT int register_scan_backward(const Threads* threads, const Tensor* t, float) {
    return for_sequences<Sequence>(*threads, t, [=](const Sequence& sequence) {
        sequence.backward(t[4], t[5], t[6], t[7], t[8], t[9]);
    });
}
