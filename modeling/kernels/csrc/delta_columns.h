// The half of the delta rule that sums over K. Columns of the state are independent, so a task owns a few vectors
// of them, which stay in the L1 cache, and visits each row once a step.
//
// A scalar decay is not applied at once. The true state is `gain` times the stored one, until gain strays too far.
#pragma once

#include "delta_rule.h"

enum class Decay { none, scalar, channel };

template <int WIDTH, Decay DECAY>  // WIDTH is in vectors
class Columns {
  public:
    Columns(const DeltaRule& rule, Index b, Index h, Index first)
        : p(rule), b(b), h(h), first(first), count(rule.V - first), state(rule.K * WIDTH), zeros(rule.K) {}

    void forward(const Tensor& o, const Tensor& final) {
        if (p.initial) load_state(p.initial);
        const float* none = zeros.data();
        Row read = sweep(none, Row{}, p.r.at(b, 0, h), decay_by(0));
        for (Index t = 0, step = 0; t < p.T; t++) {
            if (t + LOOK_AHEAD < p.T) prefetch_token(t + LOOK_AHEAD, p.v, o);
            defer_decay(t, read);
            for (Index j = 1; j < p.n; j++, step++)
                read = sweep(p.k.at(b, step, h), update(step, read), p.r.at(b, step + 1, h), unchanged);

            // A token's last step shares its sweep with the read-out and with the next token's decay.
            const float* q = p.q.at(b, t, h);
            Sums out{};
            auto finish = [&](const float* next_key, auto decay) INLINE_LAMBDA {
                return sweep(p.k.at(b, step, h), update(step, read), next_key,
                             [&](Vec s, Index i, int part, int w) INLINE_LAMBDA {
                                 out.part[part][w] += q[i] * s;
                                 return decay(s, i, part, w);
                             });
            };
            read = t + 1 < p.T ? finish(p.r.at(b, step + 1, h), decay_by(t + 1)) : finish(none, unchanged);
            store_row(o.at(b, t, h), out.total(), p.scale * gain);
            step++;
        }
        store_state(final);
    }

    // Writes dv, the initial state's gradient, and these columns' share of dbeta [T*n].
    void backward(const DeltaGradients& d, float* dbeta) {
        load_state(d.final);
        // Goes back over the boundary between token t and the one after it.
        auto enter = [&](Index t, const float* key, Row change, auto decay) INLINE_LAMBDA {
            const float* q = p.q.at(b, t, h);
            if (t + 1 < p.T) defer_decay(t + 1, change);
            const Row out = load_row(d.o.at(b, t, h), p.scale * inverse);
            return sweep(key, change, p.k.at(b, (t + 1) * p.n - 1, h),
                         [&](Vec g, Index i, int part, int w) INLINE_LAMBDA {
                             return decay(g, i, part, w) + q[i] * out.vec[w];
                         });
        };
        auto undo = [&](Index step, Row du) INLINE_LAMBDA {
            const float beta = *p.beta.at(b, step, h);
            const Row error = load_row(p.error.at(b, step, h), 1.f);
            store_row(d.v.at(b, step, h), du, beta * gain);
            Vec dot{};
            UNROLL for (int w = 0; w < WIDTH; w++) {
                dot += du.vec[w] * error.vec[w];
                du.vec[w] *= -beta;
            }
            dbeta[step] = gain * sum(dot);
            return du;
        };

        Row du = enter(p.T - 1, zeros.data(), Row{}, unchanged);
        for (Index t = p.T - 1, step = p.T * p.n - 1; t >= 0; t--, step--) {
            if (t >= LOOK_AHEAD) prefetch_token(t - LOOK_AHEAD, d.v, d.o);
            for (Index j = 1; j < p.n; j++, step--)
                du = sweep(p.r.at(b, step, h), undo(step, du), p.k.at(b, step - 1, h), unchanged);
            const float* key = p.r.at(b, step, h);
            du = t > 0 ? enter(t - 1, key, undo(step, du), decay_by(t))
                       : sweep(key, undo(step, du), zeros.data(), decay_by(t));
        }
        defer_decay(0, du);
        if (d.initial) store_state(d.initial);
    }

  private:
    static constexpr int PARTS = 4 / WIDTH;  // independent sums, to hide the latency of a multiply-add

    struct Row {
        Vec vec[WIDTH];
    };

    struct Sums {
        Vec part[PARTS][WIDTH];

        INLINE Row total() const {
            Row row;
            UNROLL for (int w = 0; w < WIDTH; w++) {
                row.vec[w] = part[0][w];
                UNROLL for (int i = 1; i < PARTS; i++) row.vec[w] += part[i][w];
            }
            return row;
        }
    };

    const DeltaRule p;
    const Index b, h, first, count;
    std::vector<Vec> state;
    const std::vector<float> zeros;
    float gain = 1, inverse = 1;

    // `pending` is in the units of the stored state.
    INLINE void defer_decay(Index t, Row& pending) {
        if (DECAY != Decay::scalar) return;
        gain *= *p.decay.at(b, t, h);
        if (__builtin_expect(!(gain * gain > 1e-8f && gain * gain < 1e8f), 0)) {
            for (Vec& part : state) part *= gain;
            UNROLL for (int w = 0; w < WIDTH; w++) pending.vec[w] *= gain;
            gain = 1;
        }
        inverse = 1 / gain;
    }

    // state <- between(state + key change^T); returns state^T next_key.
    template <class Between>
    INLINE Row sweep(const float* key, const Row change, const float* next_key, Between between) {
        Vec* __restrict s = state.data();
        Sums read{};
        auto visit = [&](Index i, int part) INLINE_LAMBDA {
            const float write_by = key[i], read_by = next_key[i];
            Vec row[WIDTH];
            UNROLL for (int w = 0; w < WIDTH; w++)
                row[w] = between(s[i * WIDTH + w] + write_by * change.vec[w], i, part, w);
            UNROLL for (int w = 0; w < WIDTH; w++) {
                s[i * WIDTH + w] = row[w];
                read.part[part][w] += read_by * row[w];
            }
        };
        const Index K = p.K;
        Index i = 0;
        for (; i + 4 <= K; i += 4) UNROLL for (int j = 0; j < 4; j++) visit(i + j, j % PARTS);
        for (; i < K; i++) visit(i, 0);
        return read.total();
    }

    static constexpr auto unchanged = [](Vec s, Index, int, int) INLINE_LAMBDA { return s; };

    INLINE auto decay_by(Index t) const {
        const float* factors = DECAY == Decay::channel ? p.decay.at(b, t, h) : nullptr;
        return [=](Vec s, Index i, int, int) INLINE_LAMBDA { return DECAY == Decay::channel ? s * factors[i] : s; };
    }

    // beta (v - read), saving the error on the way.
    INLINE Row update(Index step, const Row read) const {
        const float beta = *p.beta.at(b, step, h);
        Row row = load_row(p.v.at(b, step, h), 1.f);
        UNROLL for (int w = 0; w < WIDTH; w++) row.vec[w] -= gain * read.vec[w];
        if (p.error) store_row(p.error.at(b, step, h), row, 1.f);
        UNROLL for (int w = 0; w < WIDTH; w++) row.vec[w] *= beta * inverse;
        return row;
    }

    INLINE void prefetch_token(Index t, const Tensor& by_step, const Tensor& by_token) const {
        prefetch(p.q.at(b, t, h), p.K);
        prefetch(by_token.at(b, t, h) + first, WIDTH * LANES);
        if (DECAY != Decay::none) prefetch(p.decay.at(b, t, h), p.decay.size[3]);
        for (Index step = t * p.n; step < (t + 1) * p.n; step++) {
            prefetch(p.k.at(b, step, h), p.K);
            if (p.read) prefetch(p.read.at(b, step, h), p.K);
            prefetch(by_step.at(b, step, h) + first, WIDTH * LANES);
            if (p.error) prefetch(p.error.at(b, step, h) + first, WIDTH * LANES);
        }
    }

    INLINE Row load_row(const float* from, float factor) const {
        Row row;
        UNROLL for (int w = 0; w < WIDTH; w++) row.vec[w] = factor * load(from + first + w * LANES, count - w * LANES);
        return row;
    }

    INLINE void store_row(float* to, const Row row, float factor) const {
        UNROLL for (int w = 0; w < WIDTH; w++) store(to + first + w * LANES, factor * row.vec[w], count - w * LANES);
    }

    void load_state(const Tensor& from) {
        for (Index i = 0; i < p.K; i++)
            for (int w = 0; w < WIDTH; w++)
                state[i * WIDTH + w] = load(from.at(b, h, i) + first + w * LANES, count - w * LANES);
    }

    void store_state(const Tensor& to) const {
        for (Index i = 0; i < p.K; i++)
            for (int w = 0; w < WIDTH; w++)
                store(to.at(b, h, i) + first + w * LANES, gain * state[i * WIDTH + w], count - w * LANES);
    }
};
