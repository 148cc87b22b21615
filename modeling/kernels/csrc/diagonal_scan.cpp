// h_t = decay_t * h_{t-1} + x_t, channel by channel. x, decay and h are [B,T,C], and the initial state is [B,C].
#include "runtime.h"

namespace {

// Calls run(b, first, end) for groups of channels.
template <class Run>
int for_channels(const Threads& threads, const Tensor& x, Run run) {
    constexpr Index GROUP = 128;
    const Index C = x.size[2], groups = ceil_div(C, GROUP);
    return guarded([&] {
        parallel_for(threads, x.size[0] * groups, [&](Index task) {
            const Index first = task % groups * GROUP;
            run(task / groups, first, std::min(C, first + GROUP));
        });
    });
}

// The whole of one group of channels, into `h`, whose rows lie `stride` floats apart.
void scan(const Tensor* t, Index b, Index first, Index end, float* h, Index stride) {
    const float* before = t[2].at(b);
    for (Index step = 0; step < t[0].size[1]; step++, before = h, h += stride) {
        const float *x = t[0].at(b, step), *decay = t[1].at(b, step);
        for (Index c = first; c < end; c += LANES)
            store(h + c, load(decay + c, end - c) * load(before + c, end - c) + load(x + c, end - c), end - c);
    }
}

}  // namespace

// t: x, decay, initial; then h.
EXPORT int diagonal_scan_forward(const Threads* threads, const Tensor* t, float) {
    return for_channels(*threads, t[0], [=](Index b, Index first, Index end) {
        scan(t, b, first, end, t[3].at(b), t[3].stride[1]);
    });
}

// t: x, decay, initial; then the gradients of h, x, decay, initial.
EXPORT int diagonal_scan_backward(const Threads* threads, const Tensor* t, float) {
    const Tensor decay = t[1], initial = t[2], dh = t[3], dx = t[4], ddecay = t[5], dinitial = t[6];
    return for_channels(*threads, t[0], [=](Index b, Index first, Index end) {
        scan(t, b, first, end, ddecay.at(b), ddecay.stride[1]);  // h, until it is overwritten from the end
        float* carried = dinitial.at(b);
        std::fill(carried + first, carried + end, 0.f);
        for (Index step = dx.size[1] - 1; step >= 0; step--) {
            const float* before = step ? ddecay.at(b, step - 1) : initial.at(b);
            for (Index c = first; c < end; c += LANES) {
                const Index count = end - c;
                const Vec g = load(carried + c, count) + load(dh.at(b, step) + c, count);
                store(dx.at(b, step) + c, g, count);
                store(ddecay.at(b, step) + c, g * load(before + c, count), count);
                store(carried + c, g * load(decay.at(b, step) + c, count), count);
            }
        }
    });
}
