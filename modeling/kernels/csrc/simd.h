// One vector type, as wide as the instruction set that this copy of the library is compiled for.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#if defined(__SSE__)
#include <immintrin.h>
#endif

#define INLINE inline __attribute__((always_inline))
#define INLINE_LAMBDA __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

using Index = int64_t;

#if defined(__AVX512F__)
constexpr int LANES = 16, REGISTERS = 32;
#elif defined(__AVX2__)
constexpr int LANES = 8, REGISTERS = 16;
#elif defined(__aarch64__)
constexpr int LANES = 4, REGISTERS = 32;
#else
constexpr int LANES = 4, REGISTERS = 16;
#endif

typedef float Vec __attribute__((vector_size(4 * LANES)));
typedef int32_t IntVec __attribute__((vector_size(4 * LANES)));

INLINE Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
INLINE Vec splat(float x) { return x - Vec{}; }

// x, held within ±limit. NaN stays NaN.
INLINE Vec within(Vec x, float limit) {
    x = x > limit ? splat(limit) : x;
    return x < -limit ? splat(-limit) : x;
}

// The first `count` floats at p, then zeros. `count` may exceed the width, or be negative.
INLINE Vec load(const float* p, Index count) {
    Vec x{};
    if (__builtin_expect(count >= LANES, 1)) {
        std::memcpy(&x, p, sizeof x);
        return x;
    }
    float lanes[LANES] = {};
    for (Index i = 0; i < count; i++) lanes[i] = p[i];
    std::memcpy(&x, lanes, sizeof x);
    return x;
}

INLINE void store(float* p, Vec x, Index count) {
    if (__builtin_expect(count >= LANES, 1)) {
        std::memcpy(p, &x, sizeof x);
        return;
    }
    float lanes[LANES];
    std::memcpy(lanes, &x, sizeof x);
    for (Index i = 0; i < count; i++) p[i] = lanes[i];
}

// Adds the lanes by halving.
INLINE float sum(Vec x) {
    typedef float Quarter __attribute__((vector_size(16)));
    Quarter parts[LANES / 4];
    std::memcpy(parts, &x, sizeof x);
    UNROLL for (int half = LANES / 8; half > 0; half /= 2)
        UNROLL for (int i = 0; i < half; i++) parts[i] += parts[i + half];
    const Quarter total = parts[0] + Quarter{parts[0][2], parts[0][3], parts[0][0], parts[0][1]};
    return total[0] + total[1];
}

// e^y = 2^n e^r for |r| <= ln(2) / 2, held within the normal floats. NaN stays NaN.
INLINE Vec exponential(Vec y) {
    constexpr float ROUND = 12582912.f;  // 1.5 * 2^23: adding it leaves the nearest integer in the low bits
    y = y < -87.f ? splat(-87.f) : y;
    y = y > 88.f ? splat(88.f) : y;
    Vec shifted = y * 1.44269504f + ROUND;
    Vec n = shifted - ROUND;
    Vec r = y - n * 0.693359375f + n * 2.12194440e-4f;  // ln 2 in two parts, so that the first product is exact
    Vec series = splat(1.f / 720);
    UNROLL for (float term : {1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1.f, 1.f}) series = series * r + term;
    Vec power = (Vec)((((IntVec)shifted + 127) & 255) << 23);
    return series * power;
}

INLINE Vec sigmoid(Vec x) { return 1.f / (1.f + exponential(-x)); }

// Near 0 the quotient would lose its leading digits, so a series takes over.
INLINE Vec hyperbolic_tangent(Vec x) {
    const Vec square = x * x;
    const Vec series = x + x * square * (-1.f / 3 + square * (2.f / 15 + square * (-17.f / 315)));
    return square < 0.04f ? series : 1.f - 2.f / (1.f + exponential(x + x));
}

INLINE Vec silu(Vec x) { return x * sigmoid(x); }

// The derivative of silu at x, given s = sigmoid(x).
INLINE Vec silu_slope(Vec x, Vec s) { return s * (1.f + x * (1.f - s)); }
