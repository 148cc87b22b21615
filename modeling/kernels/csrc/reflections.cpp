// The kernels of reflections.h.
#include "reflections.h"

namespace {

template <class Run>
int for_rows(const Threads& threads, const Tensor* t, Run run) {
    return guarded([&] {
        parallel_for(threads, ceil_div(t[0].size[0], LANES), [&](Index task) { run(Reflections(t, task * LANES)); });
    });
}

}  // namespace

// t: y, projected, biases; then the result.
EXPORT int reflections_forward(const Threads* threads, const Tensor* t, float) {
    return for_rows(*threads, t, [=](const Reflections& rows) { rows.forward(t[3]); });
}

// t: y, projected, biases; then the gradients of the result, y, projected, biases.
EXPORT int reflections_backward(const Threads* threads, const Tensor* t, float) {
    const Tensor dprojected = t[5], dbiases = t[6];
    if (for_rows(*threads, t, [=](const Reflections& rows) { rows.backward(t[3], t[4], dprojected); })) return 1;
    const Index C = t[0].size[1];
    for (Index f = 0; f < dbiases.size[0]; f++) {
        double total = 0;
        for (Index row = 0; row < dprojected.size[0]; row++) total += dprojected.at(row)[f * (C + 1) + C];
        dbiases.data[f] = total;
    }
    return 0;
}

// t: written, y, before, from_x, by_y, biases; then the result.
EXPORT int mixed_input(const Threads* threads, const Tensor* t, float) {
    const Index N = t[0].size[0];
    return guarded([&] {
        const Mixing mix(t[4], t[5]);
        parallel_for(*threads, ceil_div(N, Mixing::BLOCK), [&](Index task) {
            const Index first = task * Mixing::BLOCK, rows = std::min(Mixing::BLOCK, N - first);
            const auto part = [&](int i) { return Matrix{t[i].at(first), t[i].stride[0]}; };
            const Scratch projected(rows * mix.stride);
            mix(rows, part(0), part(1), part(2), part(3), {projected.data(), mix.stride}, part(6));
        });
    });
}
