// A causal depthwise convolution and its SiLU, in one pass:  y[t] = silu(sum_j weight[j] x[t - (W-1) + j]).
// x and y are [B,T,C], weight is [W,C]. The backward pass recomputes the sum.
#include "runtime.h"

namespace {

constexpr Index SPAN = 64;  // tokens in a task

// One vector of channels over one span of tokens, with the neighbours that its windows reach.
template <int FIXED_WIDTH>  // 0 if the width is known only at run time
struct Strip {
    const Tensor &x, &weight;
    const Index b, start;
    const Index W = weight.size[0], tokens = std::min(SPAN, x.size[1] - start);
    std::vector<Vec> inputs = std::vector<Vec>(SPAN + 2 * W), taps = std::vector<Vec>(W);

    INLINE Index width() const { return FIXED_WIDTH ? FIXED_WIDTH : W; }

    INLINE void load_channels(Index c, Index length) {
        const Index count = x.size[2] - c;
        for (Index j = 0; j < width(); j++) taps[j] = load(weight.at(j) + c, count);
        for (Index i = 0, t = start - width() + 1; t < start + length; i++, t++)
            inputs[i] = t < 0 ? Vec{} : load(x.at(b, t) + c, count);
    }

    INLINE Vec convolve(Index t) const {
        Vec total{};
        for (Index j = 0; j < width(); j++) total += taps[j] * inputs[t + j];
        return total;
    }
};

template <class Run>
void for_strips(const Threads& threads, const Tensor& x, const Tensor& weight, Run run) {
    const Index spans = ceil_div(x.size[1], SPAN);
    specialise(weight.size[0] == 4, [&](auto usual) {
        constexpr int WIDTH = usual ? 4 : 0;
        parallel_for(threads, x.size[0] * spans, [&](Index task) {
            run(Strip<WIDTH>{x, weight, task / spans, task % spans * SPAN}, task);
        });
    });
}

}  // namespace

// t: x, weight; then y.
EXPORT int short_conv_forward(const Threads* threads, const Tensor* t, float activate) {
    const Tensor x = t[0], weight = t[1], y = t[2];
    return guarded([&] {
        for_strips(*threads, x, weight, [&](auto&& strip, Index) {
            for (Index c = 0, C = x.size[2]; c < C; c += LANES) {
                strip.load_channels(c, strip.tokens);
                for (Index i = 0; i < strip.tokens; i++) {
                    const Vec z = strip.convolve(i);
                    store(y.at(strip.b, strip.start + i) + c, activate ? silu(z) : z, C - c);
                }
            }
        });
    });
}

// t: x, weight; then the gradients of y, x, weight.
EXPORT int short_conv_backward(const Threads* threads, const Tensor* t, float activate) {
    const Tensor x = t[0], weight = t[1], dy = t[2], dx = t[3], dweight = t[4];
    const Index T = x.size[1], C = x.size[2], vectors = ceil_div(C, LANES), tasks = x.size[0] * ceil_div(T, SPAN);
    return guarded([&] {
        const Index stride = weight.size[0] * vectors;
        std::vector<Vec> partial(tasks * stride);
        for_strips(*threads, x, weight, [&](auto&& strip, Index task) {
            const Index W = strip.width(), reach = std::min(strip.tokens + W - 1, T - strip.start);
            std::vector<Vec> dz(SPAN + W);  // zero past the end of the sequence
            for (Index c = 0; c < C; c += LANES) {
                strip.load_channels(c, reach);
                for (Index i = 0; i < reach; i++) {
                    const Vec g = load(dy.at(strip.b, strip.start + i) + c, C - c), z = strip.convolve(i);
                    dz[i] = activate ? g * silu_slope(z, sigmoid(z)) : g;
                }
                for (Index i = 0; i < strip.tokens; i++) {
                    Vec total{};
                    for (Index j = 0; j < W; j++) total += strip.taps[j] * dz[i + W - 1 - j];
                    store(dx.at(strip.b, strip.start + i) + c, total, C - c);
                }
                for (Index j = 0; j < W; j++) {
                    Vec total{};
                    for (Index i = 0; i < strip.tokens; i++) total += dz[i] * strip.inputs[i + j];
                    partial[task * stride + j * vectors + c / LANES] = total;
                }
            }
        });
        for (Index j = 0; j < weight.size[0]; j++) add_partials(&partial[j * vectors], tasks, stride, dweight.at(j), C);
    });
}
