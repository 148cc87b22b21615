// y = silu(gate) * x, in one pass. All are flat and of one length.
#include "runtime.h"

namespace {

template <class Run>
int for_spans(const Threads& threads, Index size, Run run) {
    constexpr Index SPAN = 8192;
    return guarded([&] {
        parallel_for(threads, ceil_div(size, SPAN), [=](Index task) {
            const Index first = task * SPAN, length = std::min(SPAN, size - first);
            for_vectors(length, [&](Index i, Index count) INLINE_LAMBDA { run(first + i, count); });
        });
    });
}

}  // namespace

// t: x, gate; then y.
EXPORT int swiglu_forward(const Threads* threads, const Tensor* t, float) {
    float *x = t[0].data, *gate = t[1].data, *y = t[2].data;
    return for_spans(*threads, t[0].size[0], [=](Index i, Index count) INLINE_LAMBDA {
        store(y + i, silu(load(gate + i, count)) * load(x + i, count), count);
    });
}

// t: x, gate; then the gradients of y, x, gate.
EXPORT int swiglu_backward(const Threads* threads, const Tensor* t, float) {
    float *x = t[0].data, *gate = t[1].data, *dy = t[2].data, *dx = t[3].data, *dgate = t[4].data;
    return for_spans(*threads, t[0].size[0], [=](Index i, Index count) INLINE_LAMBDA {
        const Vec z = load(gate + i, count), s = sigmoid(z), g = load(dy + i, count);
        store(dx + i, g * z * s, count);
        store(dgate + i, g * load(x + i, count) * silu_slope(z, s), count);
    });
}
