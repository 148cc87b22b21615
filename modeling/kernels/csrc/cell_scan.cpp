// The GRU and the LSTM, whose formulas are in ../../mixers. Each token's W x + b is given, so only U h is left to do.
//
// The state has P parts of N numbers: h, and for the LSTM c. A task owns a few sequences, so that they share each load
// of U. The backward pass replays them, and then takes the gradient of U over all tokens as one product.
#include "matmul.h"
#include "runtime.h"

namespace {

// A few channels of one sequence at one token. Gates, and the parts of a state, lie N floats apart.
struct Channels {
    const Index first, count, N;

    INLINE Vec get(const float* row, int part) const { return load(row + part * N + first, count); }
    INLINE void set(float* row, int part, Vec value) const { store(row + part * N + first, value, count); }
};

struct GRU {
    const Channels at;
    const Vec h, candidate_h, r, z, candidate;

    INLINE GRU(Channels at, const float* from_x, const float* from_h, const float* state)
        : at(at), h(at.get(state, 0)), candidate_h(at.get(from_h, 2)),
          r(sigmoid(at.get(from_x, 0) + at.get(from_h, 0))), z(sigmoid(at.get(from_x, 1) + at.get(from_h, 1))),
          candidate(hyperbolic_tangent(at.get(from_x, 2) + r * candidate_h)) {}

    INLINE void forward(float* after) const { at.set(after, 0, z * h + (1 - z) * candidate); }

    // `dstate` comes for the state after the token, and leaves for the one before, but without what passes through U.
    INLINE void backward(Vec dh, float* dstate, float* dfrom_x, float* dfrom_h) const {
        const Vec dcandidate = dh * (1 - z) * (1 - candidate * candidate);
        const Vec dr = dcandidate * candidate_h * r * (1 - r), dz = dh * (h - candidate) * z * (1 - z);
        for (float* gates : {dfrom_x, dfrom_h}) {
            at.set(gates, 0, dr);
            at.set(gates, 1, dz);
        }
        at.set(dfrom_x, 2, dcandidate);
        at.set(dfrom_h, 2, dcandidate * r);
        at.set(dstate, 0, dh * z);
    }
};

struct LSTM {
    const Channels at;
    const Vec before, i, f, g, o, c = f * before + i * g, shown = hyperbolic_tangent(c);

    INLINE LSTM(Channels at, const float* from_x, const float* from_h, const float* state)
        : at(at), before(at.get(state, 1)),
          i(sigmoid(at.get(from_x, 0) + at.get(from_h, 0))), f(sigmoid(at.get(from_x, 1) + at.get(from_h, 1))),
          g(hyperbolic_tangent(at.get(from_x, 2) + at.get(from_h, 2))),
          o(sigmoid(at.get(from_x, 3) + at.get(from_h, 3))) {}

    INLINE void forward(float* after) const {
        at.set(after, 0, o * shown);
        at.set(after, 1, c);
    }

    INLINE void backward(Vec dh, float* dstate, float* dfrom_x, float* dfrom_h) const {
        const Vec dc = at.get(dstate, 1) + dh * o * (1 - shown * shown);
        for (float* gates : {dfrom_x, dfrom_h}) {
            at.set(gates, 0, dc * g * i * (1 - i));
            at.set(gates, 1, dc * before * f * (1 - f));
            at.set(gates, 2, dc * i * (1 - g * g));
            at.set(gates, 3, dh * shown * o * (1 - o));
        }
        at.set(dstate, 0, Vec{});
        at.set(dstate, 1, dc * f);
    }
};

// In each Matrix here, a row is one of the task's sequences.
template <class Cell>
class Sequences {
  public:
    Sequences(const Tensor* t, Matrix columns, Index first, Index rows)
        : from_x(t[0]), U(t[1]), bias(t[2]), initial(t[3]), columns(columns), first(first), rows(rows) {}

    void forward(const Tensor& y, const Tensor& final) const {
        const Scratch from_h(rows * G);
        const Matrix state{final.at(first), S};
        load_state(state, initial);
        for (Index t = 0; t < T; t++) {
            advance(t, state, {from_h.data(), G}, state);
            for (Index row = 0; row < rows; row++) std::copy_n(state[row], N, y.at(first + row, t));
        }
    }

    // d: the gradients of y, final, from_x, U, bias, initial. `states` [B,T,S] takes the state before each token, and
    // `gates` [B,T,G] the gradient of U h.
    void backward(const Tensor* d, float* states, float* gates) const {
        const auto before = [&](Index t) { return Matrix{states + (first * T + t) * S, T * S}; };
        const auto from_h = [&](Index t) { return Matrix{gates + (first * T + t) * G, T * G}; };
        const Matrix dstate{d[5].at(first), S};
        load_state(before(0), initial);
        for (Index t = 0; t < T; t++) advance(t, before(t), from_h(t), t + 1 < T ? before(t + 1) : dstate);

        load_state(dstate, d[1]);
        for (Index t = T - 1; t >= 0; t--) {
            for_cells(t, before(t), from_h(t), [&](const Cell& cell, Index row) INLINE_LAMBDA {
                const Vec dh = cell.at.get(dstate[row], 0) + cell.at.get(d[0].at(first + row, t), 0);
                cell.backward(dh, dstate[row], d[2].at(first + row, t), from_h(t)[row]);
            });
            multiply(dstate, from_h(t), {U.data, U.stride[0]}, rows, G, N, true);
        }
    }

  private:
    const Tensor from_x, U, bias, initial;  // [B,T,G], [G,N], [G], [B,P,N]
    const Matrix columns;                   // of U
    const Index first, rows, T = from_x.size[1], G = U.size[0], N = U.size[1], S = initial.size[1] * N;

    void advance(Index t, Matrix before, Matrix from_h, Matrix after) const {
        for (Index row = 0; row < rows; row++) std::copy_n(bias.data, G, from_h[row]);
        multiply(from_h, before, columns, rows, N, G, true);
        for_cells(t, before, from_h, [&](const Cell& cell, Index row) INLINE_LAMBDA { cell.forward(after[row]); });
    }

    template <class Run>
    INLINE void for_cells(Index t, Matrix before, Matrix from_h, Run run) const {
        for (Index row = 0; row < rows; row++)
            for_vectors(N, [&](Index c, Index count) INLINE_LAMBDA {
                run(Cell({c, count, N}, from_x.at(first + row, t), from_h[row], before[row]), row);
            });
    }

    void load_state(Matrix to, const Tensor& from) const {
        for (Index row = 0; row < rows; row++)
            for (Index part = 0; part * N < S; part++) std::copy_n(from.at(first + row, part), N, to[row] + part * N);
    }
};

template <class Run>
void for_tasks(const Threads& threads, const Tensor* t, Run run) {
    const Index B = t[0].size[0], G = t[1].size[0], N = t[1].size[1], together = std::min<Index>(ceil_div(B, 2), 8);
    const Scratch memory(N * G);
    const Matrix columns{memory.data(), G};
    transpose(columns, {t[1].data, t[1].stride[0]}, G, N);
    parallel_for(threads, ceil_div(B, together), [&](Index task) {
        const Index first = task * together, rows = std::min(together, B - first);
        if (t[3].size[1] == 1) run(Sequences<GRU>(t, columns, first, rows));
        else run(Sequences<LSTM>(t, columns, first, rows));
    });
}

}  // namespace

// t: from_x, U, bias, initial; then y, final.
EXPORT int cell_scan_forward(const Threads* threads, const Tensor* t, float) {
    return guarded([&] { for_tasks(*threads, t, [&](const auto& task) { task.forward(t[4], t[5]); }); });
}

EXPORT int cell_scan_backward(const Threads* threads, const Tensor* t, float) {
    constexpr Index GATES = 16, TOKENS = 128;  // in one product
    const Tensor dU = t[7], dbias = t[8];
    const Index tokens = t[0].size[0] * t[0].size[1], G = dU.size[0], N = dU.size[1], S = t[3].size[1] * N;
    return guarded([&] {
        const Scratch states(tokens * S), gates(tokens * G);
        for_tasks(*threads, t, [&](const auto& task) { task.backward(t + 4, states.data(), gates.data()); });
        const float one = 1;
        parallel_for(*threads, ceil_div(G, GATES), [&](Index task) {
            const Index gate = task * GATES, count = std::min(GATES, G - gate);
            for (Index token = 0; token < tokens; token += TOKENS) {
                const Matrix h{states.data() + token * S, S}, dfrom_h{gates.data() + token * G + gate, G};
                const Index inner = std::min(TOKENS, tokens - token);
                multiply({dU.at(gate), N}, transposed(dfrom_h), h, count, inner, N, token > 0);
                multiply({dbias.at(gate), G}, {&one, 0, 0}, dfrom_h, 1, inner, count, token > 0);
            }
        });
    });
}
