// The Fixed-Point RNN's sweeps that have no gradient, from the start state. ../../sweeps.py says when a token settles,
// and ../../mixers/fixed_point.py has the two forms.
//
// A task takes one sequence through all the sweeps, so that it stays in the cache. Nothing that a settled token reads
// changes again, so each sweep begins after the last of those, from the scan's state there.
#include <cfloat>
#include <cmath>

#include "reflections.h"

namespace {

// In both forms, `step` takes the scan's state over one token, from its mixed input u, and writes the token's y.
struct VectorForm {
    const Tensor decay;  // [B,T,C]
    const Index b, C = decay.size[2], state_size = C;

    INLINE void step(Index t, const float* u, const float*, float* state, float* y) const {
        for_vectors(C, [&](Index c, Index count) INLINE_LAMBDA {
            const Vec kept = load(decay.at(b, t) + c, count);
            const Vec h = kept * load(state + c, count) + (1 - kept) * load(u + c, count);
            store(state + c, h, count);
            store(y + c, h, count);
        });
    }
};

class MambaForm {
    const Tensor dt, A, D, gain, bias;  // [B,T,C], [N,C], and three of [C]; the last two are the norm's
    const float eps;
    const Index b, T = dt.size[1], N = A.size[0], C = A.size[1];
    const Scratch decays{T * N * C};  // they are the same in every sweep

  public:
    const Index state_size = N * C;

    MambaForm(const Tensor* t, float eps, Index b)
        : dt(t[0]), A(t[1]), D(t[2]), gain(t[3]), bias(t[4]), eps(eps), b(b) {
        for (Index row = 0; row < T * N; row++)
            for_vectors(C, [&](Index c, Index count) INLINE_LAMBDA {
                const Vec exponent = load(dt.at(b, row / N) + c, count) * load(A.at(row % N) + c, count);
                store(decays.data() + row * C + c, exponential(exponent), count);
            });
    }

    // `keys` has B and then C, before they are given unit length.
    INLINE void step(Index t, const float* u, const float* keys, float* state, float* y) const {
        const float *write = keys, *read = keys + N, *decay = decays.data() + t * N * C;
        const float write_scale = 1 / std::sqrt(squares(write, N) + L2_EPS);
        const float read_scale = 1 / std::sqrt(squares(read, N) + L2_EPS);
        Vec total{};
        for_vectors(C, [&](Index c, Index count) INLINE_LAMBDA {
            const Vec value = load(u + c, count), input = write_scale * load(dt.at(b, t) + c, count) * value;
            Vec out{};
            for (Index n = 0, i = c; n < N; n++, i += C) {
                const Vec h = load(decay + i, count) * load(state + i, count) + input * write[n];
                store(state + i, h, count);
                out += h * read[n];
            }
            out = read_scale * out + load(D.data + c, count) * value;
            store(y + c, out, count);
            total += out;
        });
        normalise(y, sum(total) / C);
    }

  private:
    static INLINE float squares(const float* x, Index size) {
        Vec total{};
        for_vectors(size, [&](Index i, Index count) INLINE_LAMBDA {
            total += load(x + i, count) * load(x + i, count);
        });
        return sum(total);
    }

    INLINE void normalise(float* y, float mean) const {
        for_vectors(C, [&](Index c, Index count) INLINE_LAMBDA { store(y + c, load(y + c, count) - mean, count); });
        const float scale = 1 / std::sqrt(squares(y, C) / C + eps);
        for_vectors(C, [&](Index c, Index count) INLINE_LAMBDA {
            store(y + c, scale * load(y + c, count) * load(gain.data + c, count) + load(bias.data + c, count), count);
        });
    }
};

// NaN never settles.
bool has_settled(const float* now, const float* old, Index C, float tolerance) {
    float largest = FLT_MIN;
    for (Index c = 0; c < C; c++) largest = std::max(largest, std::abs(now[c]));
    for (Index c = 0; c < C; c++)
        if (!(std::abs(now[c] - old[c]) / largest < tolerance)) return false;
    return true;
}

template <class Form>
void sweep_sequence(const Tensor* t, const Tensor& result, const Mixing& mix, const Form& form, Index b, Index sweeps,
                    float tolerance) {
    const Index T = result.size[1], C = mix.C, keys = mix.biases.size[0] * (C + 1);
    const Scratch values(2 * (T + 1) * C), block(Mixing::BLOCK * (mix.stride + C));
    const Matrix projected{block.data(), mix.stride}, u{projected[Mixing::BLOCK], C};
    Matrix old{values.data() + C, C}, now = old.from(T + 1);  // each has zeros before its first token
    std::fill(old[-1], now[0], 0.f);
    std::vector<float> settled_state(form.state_size), state;
    Index settled = 0;
    for (Index sweep = 0; sweep < sweeps && settled < T; sweep++, std::swap(old, now)) {
        state = settled_state;
        for (Index first = settled; first < T; first += Mixing::BLOCK) {
            const Index rows = std::min(Mixing::BLOCK, T - first);
            const auto part = [&](int i) { return Matrix{t[i].at(b, first), t[i].stride[1]}; };
            mix(rows, part(0), old.from(first), old.from(first - 1), part(1), projected, u);
            for (Index i = 0, token = first; i < rows; i++, token++) {
                form.step(token, u[i], projected[i] + keys, state.data(), now[token]);
                if (token != settled || !has_settled(now[token], old[token], C, tolerance)) continue;
                std::copy_n(old[token], C, now[token]);
                settled_state = state;
                settled++;
            }
        }
    }
    std::copy_n(old[0], T * C, result.at(b));
}

template <class MakeForm>
int sweep_all(const Threads& threads, const Tensor* t, const Tensor& result, float sweeps, float tolerance,
              MakeForm form) {
    return guarded([&] {
        const Mixing mix(t[2], t[3]);
        parallel_for(threads, result.size[0],
                     [&](Index b) { sweep_sequence(t, result, mix, form(b), b, Index(sweeps), tolerance); });
    });
}

}  // namespace

// t: written, from_x, by_y, biases, decay; then y. With a tolerance of 0, no token settles.
EXPORT int vector_sweeps(const Threads* threads, const Tensor* t, float sweeps, float tolerance) {
    return sweep_all(*threads, t, t[5], sweeps, tolerance, [=](Index b) { return VectorForm{t[4], b}; });
}

// t: written, from_x, by_y, biases, dt, A, D, the norm's weight and bias; then y. B and C follow Q's projections.
EXPORT int mamba_sweeps(const Threads* threads, const Tensor* t, float sweeps, float tolerance, float eps) {
    return sweep_all(*threads, t, t[9], sweeps, tolerance, [=](Index b) { return MambaForm(t + 4, eps, b); });
}
