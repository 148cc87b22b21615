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

// Calls visit(i, count, gap) for logits / margin - one_hot(target), less its mean. A row that does not count has zeros.
template <class Visit>
INLINE void for_gaps(const float* logits, float target, Index size, float margin, Visit visit) {
    Vec total{};
    for_vectors(size, [&](Index i, Index count) INLINE_LAMBDA { total += load(logits + i, count); });
    const float mean = (sum(total) / margin - 1) / size;
    for_vectors(size, [&](Index i, Index count) INLINE_LAMBDA {
        const IntVec is_target = first_lanes(Index(target) - i + 1) & ~first_lanes(Index(target) - i);
        const Vec gap = load(logits + i, count) / margin - (is_target ? splat(1) : Vec{}) - mean;
        visit(i, count, first_lanes(counts(target, size) ? count : 0) ? gap : Vec{});
    });
}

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

// A row's distance from logits whose target leads every other by `margin`, as in `margin_cost` of ../fused.py.
// t: logits [N,C], targets [N]; then the costs [N].
EXPORT int margin_cost_forward(const Threads* threads, const Tensor* t, float margin) {
    return for_rows(*threads, t[0], [=](Index row) {
        Vec total{};
        for_gaps(t[0].at(row), t[1].data[row], t[0].size[1], margin,
                 [&](Index, Index, Vec gap) INLINE_LAMBDA { total += gap * gap; });
        t[2].data[row] = sum(total);
    });
}

// t: logits, targets; then the gradients of the costs, logits, targets.
EXPORT int margin_cost_backward(const Threads* threads, const Tensor* t, float margin) {
    return for_rows(*threads, t[0], [=](Index row) {
        const float factor = 2 * t[2].data[row] / margin;
        t[4].data[row] = 0;
        for_gaps(t[0].at(row), t[1].data[row], t[0].size[1], margin,
                 [&](Index i, Index count, Vec gap) INLINE_LAMBDA { store(t[3].at(row) + i, factor * gap, count); });
    });
}
