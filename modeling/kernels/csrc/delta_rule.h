// The delta rule, token by token. For each token, with a state S of K rows and V columns:
//
//     S <- diag(decay) S
//     for each of its steps:   e = v - S^T r;   S <- S + k (beta e)^T
//     o = scale S^T q
//
// The key r that reads the state is k itself in the delta rule proper. Other recurrences give their own.
//
// With G the gradient of S, the backward pass runs the same steps in reverse:
//
//     G <- G + q (scale do)^T                                          dq = S (scale do)
//     for each step, last first:   du = G^T k;   dv = beta du          dbeta = du . e
//                                  dk = G (beta e);   dr = -S dv;   G <- G - r dv^T   (S as it was before the step)
//     ddecay = the row sums of G * S, for the previous token's S;   G <- diag(decay) G
//
// Sums across the lanes of a vector are slow, so the work is cut in two, and each half lays its lanes along the
// axis that it does not sum over: delta_columns.h sums over K, and delta_rows.h over V. The forward pass saves only
// the errors e, which are the size of v. For large heads, delta_chunks.h has another backward pass.
#pragma once

#include "runtime.h"

struct DeltaRule {
    Tensor q, k, v, beta;  // [B,T,H,K], [B,T*n,H,K], [B,T*n,H,V], [B,T*n,H,1]
    Tensor decay;          // [B,T,H,1], [B,T,H,K] or absent
    Tensor initial;        // [B,H,K,V] or absent
    Tensor read;           // r, shaped like k; if it is absent, k gets its gradient
    Tensor error;          // [B,T*n,H,V]; absent if there will be no backward pass
    float scale;

    Index B = q.size[0], T = q.size[1], H = q.size[2], K = q.size[3], V = v.size[3], n = k.size[1] / T;
    bool per_channel = decay && decay.size[3] > 1;
    Tensor r = read ? read : k;
};

struct DeltaGradients {
    Tensor o, final;                             // given
    Tensor q, k, v, beta, decay, initial, read;  // wanted; the last three only where the input is present
};

// Rows of one head lie far apart, which defeats the hardware's prefetcher.
constexpr Index LOOK_AHEAD = 6;

INLINE void prefetch(const float* p, Index count) {
    for (Index i = 0; i < count; i += 16) __builtin_prefetch(p + i);
}
