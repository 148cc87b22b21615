// loss = log(the sum of e^logits) - logits[target], for each row. Targets come as floats; a negative one is ignored.
#include "runtime.h"

namespace {

template <class Run>
int for_rows(const Threads& threads, const Tensor& logits, Run run) {
    constexpr Index ROWS = 64;
    const Index rows = logits.size[0];
    return guarded([&] {
        parallel_for(threads, ceil_div(rows, ROWS), [=](Index task) {
            for (Index row = task * ROWS; row < std::min(rows, (task + 1) * ROWS); row++) run(row);
        });
    });
}

// Lanes past the end hold the lowest float, whose exponential is as good as zero.
INLINE Vec load_logits(const float* p, Index count) {
    return count >= LANES ? load(p) : first_lanes(count) ? load(p, count) : splat(-3e38f);
}

INLINE float largest(const float* logits, Index size) {
    Vec top = splat(-3e38f);
    for_vectors(size, [&](Index i, Index count) INLINE_LAMBDA {
        const Vec x = load_logits(logits + i, count);
        top = x > top ? x : top;
    });
    UNROLL for (int round = 1; round < LANES; round *= 2) {
        const Vec low = interleave_low(top, top), high = interleave_high(top, top);
        top = low > high ? low : high;
    }
    return top[0];
}

// The sum of e^(logit - top). Each term also goes to `terms`, unless that is null.
INLINE float exponentials(const float* logits, Index size, float top, float* terms) {
    Vec total{};
    for_vectors(size, [&](Index i, Index count) INLINE_LAMBDA {
        const Vec term = exponential(load_logits(logits + i, count) - top);
        if (terms) store(terms + i, term, count);
        total += term;
    });
    return sum(total);
}

INLINE bool counts(float target, Index size) { return target >= 0 && target < size; }

}  // namespace

// t: logits [N,C], targets [N]; then the losses [N].
EXPORT int cross_entropy_forward(const Threads* threads, const Tensor* t, float) {
    const Index size = t[0].size[1];
    return for_rows(*threads, t[0], [=](Index row) {
        const float *logits = t[0].at(row), target = t[1].data[row], top = largest(logits, size);
        t[2].data[row] = target < 0 ? 0.f : __builtin_nanf("");
        if (counts(target, size))
            t[2].data[row] = __builtin_logf(exponentials(logits, size, top, nullptr)) + (top - logits[Index(target)]);
    });
}

// t: logits, targets; then the gradients of the losses, logits, targets.
EXPORT int cross_entropy_backward(const Threads* threads, const Tensor* t, float) {
    const Index size = t[0].size[1];
    return for_rows(*threads, t[0], [=](Index row) {
        const float *logits = t[0].at(row), target = t[1].data[row], given = t[2].data[row];
        float* gradient = t[3].at(row);
        t[4].data[row] = 0;
        if (!counts(target, size)) return std::fill(gradient, gradient + size, 0.f);
        const float factor = given / exponentials(logits, size, largest(logits, size), gradient);
        for_vectors(size, [=](Index i, Index count) INLINE_LAMBDA {
            store(gradient + i, load(gradient + i, count) * factor, count);
        });
        gradient[Index(target)] -= given;
    });
}
