// Cuts the delta rule into tasks. delta_rule.h has the mathematics.
#include "delta_chunks.h"
#include "delta_columns.h"
#include "delta_rows.h"

namespace {

// Whether matrix products are the faster backward pass. They give each head to one thread, so they need many heads.
bool suits_chunks(const DeltaRule& p) {
    const bool large = p.K >= 64 && p.V >= 64 && p.T >= LANES && p.B * p.H >= 16;
    return LANES >= 8 && large && p.n == 1 && !p.read && !p.per_channel;
}

Index column_width(const DeltaRule& p) { return p.V > LANES ? 2 * LANES : LANES; }

// Calls run(columns, task) for every group of columns of every head.
template <class Run>
void for_columns(const Threads& threads, const DeltaRule& p, Run run) {
    const Index width = column_width(p), groups = ceil_div(p.V, width);
    specialise(width > LANES, [&](auto wide) {
        constexpr int WIDTH = wide ? 2 : 1;
        parallel_for(threads, p.B * p.H * groups, [&](Index task) {
            const Index b = task / groups / p.H, h = task / groups % p.H, first = task % groups * width;
            if (!p.decay) run(Columns<WIDTH, Decay::none>(p, b, h, first), task);
            else if (p.per_channel) run(Columns<WIDTH, Decay::channel>(p, b, h, first), task);
            else run(Columns<WIDTH, Decay::scalar>(p, b, h, first), task);
        });
    });
}

// out[b,t,h] = the sum over groups of shares[b,h,group,t].
void add_shares(const Threads& threads, const std::vector<float>& shares, Index groups, const Tensor& out) {
    const Index T = out.size[1], H = out.size[2];
    parallel_for(threads, out.size[0] * H, [&](Index head) {
        for (Index t = 0; t < T; t++) {
            float total = 0;
            for (Index group = 0; group < groups; group++) total += shares[(head * groups + group) * T + t];
            *out.at(head / H, t, head % H) = total;
        }
    });
}

}  // namespace

// t: q, k, v, beta, decay, initial, read, error; then o, final.
EXPORT int delta_rule_forward(const Threads* threads, const Tensor* t, float scale) {
    return guarded([&] {
        const DeltaRule p{t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], scale};
        for_columns(*threads, p, [&](auto&& columns, Index) { columns.forward(t[8], t[9]); });
    });
}

// t: q, k, v, beta, decay, initial, read, error; then the gradients of o, final, q, k, v, beta, decay, initial, read.
EXPORT int delta_rule_backward(const Threads* threads, const Tensor* t, float scale) {
    return guarded([&] {
        const DeltaRule p{t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], scale};
        const DeltaGradients d{t[8], t[9], t[10], t[11], t[12], t[13], t[14], t[15], t[16]};
        const Index heads = p.B * p.H;
        if (suits_chunks(p))
            return parallel_for(*threads, heads, [&](Index head) { Chunks(p, head / p.H, head % p.H).backward(d); });

        const Index column_groups = ceil_div(p.V, column_width(p)), steps = p.T * p.n;
        std::vector<float> dbeta(p.B * p.H * column_groups * steps);
        for_columns(*threads, p, [&](auto&& columns, Index task) { columns.backward(d, &dbeta[task * steps]); });
        add_shares(*threads, dbeta, column_groups, d.beta);

        // Rows that share a task share the packing of each chunk. The grouping changes no result.
        const Index vectors = ceil_div(p.K, LANES), most = std::min<Index>(vectors, 64 / LANES);
        const Index together = std::clamp<Index>(heads * vectors / threads->count, 1, most);
        const Index groups = ceil_div(vectors, together);
        const bool scalar = p.decay && !p.per_channel;
        std::vector<float> ddecay(scalar ? heads * vectors * p.T : 0);
        specialise(bool(p.decay), [&](auto gated) {
            parallel_for(*threads, heads * groups, [&](Index task) {
                const Index head = task / groups, first = task % groups * together;
                const Index count = std::min(together, vectors - first);
                Rows<decltype(gated)::value> rows(p, d, head / p.H, head % p.H, first, count);
                rows.backward(scalar ? &ddecay[(head * vectors + first) * p.T] : nullptr);
            });
        });
        if (scalar) add_shares(*threads, ddecay, vectors, d.decay);
    });
}
