// A causal depthwise convolution and its SiLU, in one pass:  y[t] = silu(sum_j weight[j] x[t - (W-1) + j]).
// x and y are [B,T,C], weight is [C,W]. The backward pass recomputes the sum.
#include "matmul.h"
#include "runtime.h"

namespace {

constexpr Index SPAN = 64;  // tokens in a task

// One span of one sequence. It goes token by token, which is the order of the memory.
template <int FIXED_WIDTH>  // 0 if the width is known only at run time
struct Span {
    const Matrix x, taps;  // [T,C], [W,C]
    const Index b, start, end, C, any_width;

    INLINE Index width() const { return FIXED_WIDTH ? FIXED_WIDTH : any_width; }

    // Calls visit(c, count, the sum) for each vector of the token's channels.
    template <class Visit>
    INLINE void convolve(Index t, Visit visit) const {
        auto from_tap = [&](Index first) INLINE_LAMBDA {
            for_vectors(C, [&](Index c, Index count) INLINE_LAMBDA {
                Vec total{};
                for (Index j = first; j < width(); j++)
                    total += load(taps[j] + c) * load(x[t - (width() - 1) + j] + c, count);
                visit(c, count, total);
            });
        };
        if (t >= width() - 1) from_tap(0);
        else from_tap(width() - 1 - t);
    }
};

template <class Run>
void for_spans(const Threads& threads, const Tensor& x, const Tensor& weight, Run run) {
    const Index T = x.size[1], C = x.size[2], W = weight.size[1];
    const Index spans = ceil_div(T, SPAN), vectors = ceil_div(C, LANES);
    std::vector<Vec> memory(W * vectors);
    const Matrix taps{reinterpret_cast<float*>(memory.data()), vectors * LANES};
    transpose(taps, {weight.data, weight.stride[0]}, C, W);
    specialise(W == 4, [&](auto usual) {
        constexpr int WIDTH = usual ? 4 : 0;
        parallel_for(threads, x.size[0] * spans, [&](Index task) {
            const Index b = task / spans, start = task % spans * SPAN;
            run(Span<WIDTH>{{x.at(b), x.stride[1]}, taps, b, start, std::min(T, start + SPAN), C, W}, task);
        });
    });
}

}  // namespace

// t: x, weight; then y.
EXPORT int short_conv_forward(const Threads* threads, const Tensor* t, float activate) {
    const Tensor x = t[0], weight = t[1], y = t[2];
    return guarded([&] {
        for_spans(*threads, x, weight, [=](const auto span, Index) {
            for (Index t = span.start; t < span.end; t++)
                span.convolve(t, [out = y.at(span.b, t), activate](Index c, Index count, Vec z) INLINE_LAMBDA {
                    store(out + c, activate ? silu(z) : z, count);
                });
        });
    });
}

// t: x, weight; then the gradients of y, x, weight.
EXPORT int short_conv_backward(const Threads* threads, const Tensor* t, float activate) {
    const Tensor x = t[0], weight = t[1], dy = t[2], dx = t[3], dweight = t[4];
    const Index T = x.size[1], C = x.size[2], vectors = ceil_div(C, LANES), tasks = x.size[0] * ceil_div(T, SPAN);
    return guarded([&] {
        const Index size = weight.size[1] * vectors;
        std::vector<Vec> partials(tasks * size), total(size);
        for_spans(*threads, x, weight, [=, partial = partials.data()](const auto span, Index task) {
            const Index W = span.width(), tokens = span.end - span.start;
            const Index reach = std::min(tokens + W - 1, T - span.start);
            const Scratch memory((tokens + W - 1) * vectors * LANES);
            const Matrix dz{memory.data(), vectors * LANES};  // the sum's gradient, as far as these tokens reach
            std::fill(dz[reach], dz[tokens + W - 1], 0.f);
            for (Index i = 0; i < reach; i++) {
                const float* given = dy.at(span.b, span.start + i);
                span.convolve(span.start + i, [&](Index c, Index count, Vec z) INLINE_LAMBDA {
                    const Vec g = load(given + c, count);
                    store(dz[i] + c, activate ? g * silu_slope(z, sigmoid(z)) : g);
                });
            }
            // Token i is tap j of the sum at token i + W - 1 - j.
            for (Index i = 0; i < tokens; i++) {
                float* out = dx.at(span.b, span.start + i);
                for_vectors(C, [&](Index c, Index count) INLINE_LAMBDA {
                    Vec sum{};
                    for (Index j = 0; j < W; j++) sum += load(span.taps[j] + c) * load(dz[i + W - 1 - j] + c);
                    store(out + c, sum, count);
                });
            }
            for_vectors(C, [&](Index c, Index count) INLINE_LAMBDA {
                constexpr int TAPS = 4;  // at a time, in registers
                for (Index first = 0; first < W; first += TAPS) {
                    Vec sum[TAPS] = {};
                    for (Index i = 0; i < tokens; i++) {
                        const Vec input = load(span.x[span.start + i] + c, count);
                        UNROLL for (int j = 0; j < TAPS; j++)
                            if (first + j < W) sum[j] += input * load(dz[i + W - 1 - first - j] + c);
                    }
                    UNROLL for (int j = 0; j < TAPS; j++)
                        if (first + j < W) partial[task * size + (first + j) * vectors + c / LANES] = sum[j];
                }
            });
        });
        const Matrix dtaps{reinterpret_cast<float*>(total.data()), vectors * LANES};
        add_partials(partials.data(), tasks, size, dtaps.data, size * LANES);
        transpose({dweight.data, dweight.stride[0]}, dtaps, weight.size[1], C);
    });
}
