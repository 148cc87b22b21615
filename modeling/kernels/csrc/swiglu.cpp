// y = silu(gate) * x, in one pass. All are flat and of one length.
#include "runtime.h"

namespace {

template <class Run>
int for_vectors(const Threads& threads, Index size, Run run) {
    constexpr Index SPAN = 8192;
    return guarded([&] {
        parallel_for(threads, ceil_div(size, SPAN), [=](Index task) {
            for (Index i = task * SPAN, end = std::min(size, i + SPAN); i < end; i += LANES) run(i, end - i);
        });
    });
}

}  // namespace

// t: x, gate; then y.
EXPORT int swiglu_forward(const Threads* threads, const Tensor* t, float) {
    float *x = t[0].data, *gate = t[1].data, *y = t[2].data;
    return for_vectors(*threads, t[0].size[0], [=](Index i, Index count) INLINE_LAMBDA {
        store(y + i, silu(load(gate + i, count)) * load(x + i, count), count);
    });
}

// t: x, gate; then the gradients of y, x, gate.
EXPORT int swiglu_backward(const Threads* threads, const Tensor* t, float) {
    float *x = t[0].data, *gate = t[1].data, *dy = t[2].data, *dx = t[3].data, *dgate = t[4].data;
    return for_vectors(*threads, t[0].size[0], [=](Index i, Index count) INLINE_LAMBDA {
        const Vec z = load(gate + i, count), s = sigmoid(z), g = load(dy + i, count);
        store(dx + i, g * z * s, count);
        store(dgate + i, g * load(x + i, count) * silu_slope(z, s), count);
    });
}
