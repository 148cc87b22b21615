// y = x weight^T, for many rows of x [N,I] and a small weight [O,I].
#include "matmul.h"
#include "runtime.h"

namespace {

constexpr Index BLOCK = 64;       // rows that are multiplied at once
constexpr Index MOST_TASKS = 32;  // of the backward pass, where each has its own copy of the weight's gradient

Matrix from_row(const Tensor& x, Index row) { return {x.at(row), x.stride[0]}; }

}  // namespace

// t: x, weight; then y.
EXPORT int linear_forward(const Threads* threads, const Tensor* t, float) {
    const Tensor x = t[0], weight = t[1], y = t[2];
    const Index N = x.size[0], I = x.size[1], O = weight.size[0], stride = ceil_div(O, LANES) * LANES;
    return guarded([&] {
        const Scratch memory(I * stride);
        const Matrix columns{memory.data(), stride};
        transpose(columns, from_row(weight, 0), O, I);
        parallel_for(*threads, ceil_div(N, BLOCK), [&](Index task) {
            const Index row = task * BLOCK;
            multiply(from_row(y, row), from_row(x, row), columns, std::min(BLOCK, N - row), I, O, false);
        });
    });
}

// t: x, weight; then the gradients of y, x, weight.
EXPORT int linear_backward(const Threads* threads, const Tensor* t, float) {
    const Tensor x = t[0], weight = t[1], dy = t[2], dx = t[3], dweight = t[4];
    const Index N = x.size[0], I = x.size[1], O = weight.size[0], vectors = ceil_div(O * I, LANES);
    const Index span = BLOCK * std::max<Index>(ceil_div(N, BLOCK * MOST_TASKS), 4), tasks = ceil_div(N, span);
    return guarded([&] {
        const Scratch memory(tasks * vectors * LANES);
        Vec* partials = memory.vectors();
        parallel_for(*threads, tasks, [&](Index task) {
            partials[(task + 1) * vectors - 1] = Vec{};  // it may reach past the last entry
            const Matrix partial{memory.data() + task * vectors * LANES, I};
            for (Index first = task * span, row = first; row < std::min(N, first + span); row += BLOCK) {
                const Index rows = std::min(BLOCK, N - row);
                multiply(from_row(dx, row), from_row(dy, row), from_row(weight, 0), rows, O, I, false);
                multiply(partial, transposed(from_row(dy, row)), from_row(x, row), O, rows, I, row > first);
            }
        });
        add_partials(partials, tasks, vectors, dweight.data, O * I);
    });
}
