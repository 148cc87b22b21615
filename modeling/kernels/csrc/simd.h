// One vector type, as wide as the instruction set that this copy of the library is compiled for.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__SSE__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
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
typedef uint32_t UnsignedVec __attribute__((vector_size(4 * LANES)));

INLINE Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
INLINE Vec splat(float x) { return x - Vec{}; }

// x, held from low to high. NaN stays NaN.
INLINE Vec clamp(Vec x, float low, float high) {
#if defined(__AVX512F__)
    constexpr __mmask16 ALL = 0xFFFF;
    return _mm512_maskz_min_ps(ALL, splat(high), _mm512_maskz_max_ps(ALL, splat(low), x));  // not compare and blend
#elif defined(__aarch64__)
    return vminq_f32(splat(high), vmaxq_f32(splat(low), x));
#else
    x = high < x ? splat(high) : x;
    return low > x ? splat(low) : x;
#endif
}

INLINE Vec within(Vec x, float limit) { return clamp(x, -limit, limit); }

// Unlike memcpy, a store through this type tells the compiler that no stride or pointer has changed.
typedef float UnalignedVec __attribute__((vector_size(4 * LANES), aligned(4)));

template <size_t... LANE>
constexpr IntVec lane_numbers(std::index_sequence<LANE...>) { return IntVec{LANE...}; }

// True in the first `count` lanes.
INLINE IntVec first_lanes(Index count) {
    return lane_numbers(std::make_index_sequence<LANES>{}) < int32_t(std::clamp<Index>(count, 0, LANES));
}

// The first `count` floats at p, then zeros. `count` may exceed the width, or be negative.
INLINE Vec load(const float* p, Index count = LANES) {
    if (__builtin_expect(count >= LANES, 1)) return *reinterpret_cast<const UnalignedVec*>(p);
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_ps((1 << std::max<Index>(count, 0)) - 1, p);
#elif defined(__AVX2__)
    return _mm256_maskload_ps(p, (__m256i)first_lanes(count));
#else
    Vec x{};
    for (Index i = 0; i < count; i++) x[i] = p[i];
    return x;
#endif
}

INLINE void store(float* p, Vec x, Index count = LANES) {
    if (__builtin_expect(count >= LANES, 1)) {
        *reinterpret_cast<UnalignedVec*>(p) = x;
        return;
    }
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(p, (1 << std::max<Index>(count, 0)) - 1, x);
#else
    for (Index i = 0; i < count; i++) p[i] = x[i];
#endif
}

// Calls run(i, count) for each vector of `size` floats. In all but the last, `count` is a constant.
template <class Run>
INLINE void for_vectors(Index size, Run run) {
    Index i = 0;
    for (; i + LANES <= size; i += LANES) run(i, LANES);
    if (i < size) run(i, size - i);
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

// Lanes of a and b in turn, from lane FROM of each.
template <int FROM, size_t... LANE>
INLINE Vec interleave(Vec a, Vec b, std::index_sequence<LANE...>) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, (FROM + LANE / 2 + LANE % 2 * LANES)...);
#else
    return __builtin_shuffle(a, b, IntVec{(FROM + LANE / 2 + LANE % 2 * LANES)...});
#endif
}

INLINE Vec interleave_low(Vec a, Vec b) { return interleave<0>(a, b, std::make_index_sequence<LANES>{}); }
INLINE Vec interleave_high(Vec a, Vec b) { return interleave<LANES / 2>(a, b, std::make_index_sequence<LANES>{}); }

// Lane i of the result is sum(x[i]), for about a third of the cost. Overwrites x.
INLINE Vec sums(Vec (&x)[LANES]) {
    UNROLL for (int half = LANES / 2; half > 0; half /= 2)
        UNROLL for (int i = 0; i < half; i++)
            x[i] = interleave_low(x[i], x[i + half]) + interleave_high(x[i], x[i + half]);
    return x[0];
}

INLINE void transpose(Vec (&x)[LANES]) {
    UNROLL for (int round = 1; round < LANES; round *= 2) {
        Vec mixed[LANES];
        UNROLL for (int i = 0; i < LANES / 2; i++) {
            mixed[2 * i] = interleave_low(x[i], x[i + LANES / 2]);
            mixed[2 * i + 1] = interleave_high(x[i], x[i + LANES / 2]);
        }
        UNROLL for (int i = 0; i < LANES; i++) x[i] = mixed[i];
    }
}

// e^y = 2^n e^r for |r| <= ln(2) / 2, held within the normal floats. NaN stays NaN.
INLINE Vec exponential(Vec y) {
    constexpr float ROUND = 12582912.f;  // 1.5 * 2^23: adding it leaves the nearest integer in the low bits
    y = clamp(y, -87.f, 88.f);
    Vec shifted = y * 1.44269504f + ROUND;
    Vec n = shifted - ROUND;
    Vec r = y - n * 0.693359375f + n * 2.12194440e-4f;  // ln 2 in two parts, so that the first product is exact
    Vec series = splat(1.f / 720);
    UNROLL for (float term : {1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1.f, 1.f}) series = series * r + term;
    Vec power = (Vec)(((UnsignedVec)shifted + 127) << 23);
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
