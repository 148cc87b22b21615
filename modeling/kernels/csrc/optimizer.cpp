// What an optimiser does to many small tensors, each in one call. train/loop/optimizers.py has the definitions.
#include <cmath>

#include "matmul.h"
#include "runtime.h"

namespace {

constexpr float MOMENTUM = 0.95f, A = 3.4445f, B = -4.775f, C = 2.0315f, UPDATE_SIZE = 0.2f;
constexpr int ROUNDS = 5;

// x [rows,columns] is at least as tall as wide, and has a norm of 1. Returns the result, which is in x or in `spare`.
Matrix orthogonalised(Matrix x, Matrix spare, Index rows, Index columns) {
    const Scratch memory(2 * columns * columns);
    const Matrix gram{memory.data(), columns}, factor = gram.from(columns);
    for (int round = 0; round < ROUNDS; round++) {
        multiply(gram, transposed(x), x, columns, rows, columns, false);
        multiply(factor, gram, gram, columns, columns, columns, false);
        for (Index i = 0; i < columns * columns; i++) factor.data[i] = B * gram.data[i] + C * factor.data[i];
        for (Index i = 0; i < columns; i++) factor[i][i] += A;
        multiply(spare, x, factor, rows, columns, columns, false);
        std::swap(x, spare);
    }
    return x;
}

void step(float* weight, const float* gradient, float* momentum, Index rows, Index columns, float rate, float decay) {
    const Index size = rows * columns;
    const Scratch memory(2 * size);
    float *direction = memory.data(), *spare = direction + size;
    Vec squares{};
    for_vectors(size, [&](Index i, Index count) INLINE_LAMBDA {
        const Vec g = load(gradient + i, count), before = load(momentum + i, count);
        const Vec after = before + (1 - MOMENTUM) * (g - before), ahead = g + MOMENTUM * (after - g);
        store(momentum + i, after, count);
        store(direction + i, ahead, count);
        squares += ahead * ahead;
    });
    const float inverse = 1 / std::max(std::sqrt(sum(squares)), 1e-7f);
    for (Index i = 0; i < size; i++) direction[i] *= inverse;

    if (rows >= columns) {
        direction = orthogonalised({direction, columns}, {spare, columns}, rows, columns).data;
    } else {
        transpose({spare, rows}, {direction, columns}, rows, columns);
        const Matrix tall = orthogonalised({spare, rows}, {direction, rows}, columns, rows);
        direction = tall.data == spare ? direction : spare;
        transpose({direction, columns}, tall, columns, rows);
    }
    const float kept = 1 - rate * decay, length = rate * UPDATE_SIZE * std::sqrt(float(std::max(rows, columns)));
    for (Index i = 0; i < size; i++) weight[i] = kept * weight[i] - length * direction[i];
}

}  // namespace

// t: for each of `count` weights, itself, its gradient and its momentum. Each is a matrix, or a stack of them.
EXPORT int muon_step(const Threads* threads, const Tensor* t, float count, float rate, float decay) {
    return guarded([&] {
        parallel_for(*threads, Index(count), [&](Index task) {
            const Tensor weight = t[3 * task], gradient = t[3 * task + 1], momentum = t[3 * task + 2];
            const int axis = weight.size[2] ? 1 : 0;  // of the rows
            const Index rows = weight.size[axis], columns = weight.size[axis + 1];
            for (Index i = 0; i < (axis ? weight.size[0] : 1); i++)
                step(weight.at(i), gradient.at(i), momentum.at(i), rows, columns, rate, decay);
        });
    });
}

// t: `count` contiguous gradients, which are scaled down if their norm exceeds `most`; then that norm, as it was.
EXPORT int clip_gradients(const Threads*, const Tensor* t, float count, float most) {
    const Tensor* end = t + Index(count);
    const auto for_numbers = [&](auto run) {
        for (const Tensor* x = t; x < end; x++) {
            Index size = 1;
            for (Index axis : x->size) size *= std::max<Index>(axis, 1);
            for_vectors(size, [&](Index i, Index lanes) INLINE_LAMBDA { run(x->data + i, lanes); });
        }
    };
    Vec squares{};
    for_numbers([&](float* x, Index lanes) INLINE_LAMBDA { squares += load(x, lanes) * load(x, lanes); });
    const float norm = *end->data = std::sqrt(sum(squares)), factor = most / (norm + 1e-6f);
    if (factor < 1) for_numbers([=](float* x, Index lanes) INLINE_LAMBDA { store(x, factor * load(x, lanes), lanes); });
    return 0;
}
