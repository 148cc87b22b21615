// Mamba's scan. Each channel c keeps N numbers:
//
//     h[n,c] <- decay * h[n,c] + dt[c] * x[c] * write[n]      decay = e^(dt[c] A[n,c]), or twice that less 1
//     y[c] = the sum over n of h[n,c] * read[n]
//
// Lanes are channels. A task owns one group of GROUP channels of one sequence, and has its own copy of A, write and
// read, so that no two tasks add to the same gradient. The backward pass replays one vector of channels at a time.
#include "runtime.h"

namespace {

constexpr Index GROUP = 128;  // native/scans.py has the same number

class Scan {
  public:
    Scan(const Tensor* t, bool negative, Index b, Index group)
        : x(t[0]), dt(t[1]), A(t[2]), write(t[3]), read(t[4]), initial(t[5]), gain(negative ? 2.f : 1.f),
          shift(negative ? 1.f : 0.f), b(b), group(group) {}

    void forward(const Tensor& y, const Tensor& final) {
        for (Index c = first; c < end; c += LANES) {
            const Index count = end - c;
            begin(c);
            for (Index t = 0; t < T; t++) {
                const float* by = read.at(b, t, group);
                Vec out{};
                advance(t, c, [&](Index n, Vec, Vec, Vec after) INLINE_LAMBDA { out += after * by[n]; });
                store(y.at(b, t) + c, out, count);
            }
            for (Index n = 0; n < N; n++) store(final.at(b, n) + c, state[n], count);
        }
    }

    // d: the gradients of y, final, x, dt, A, write, read, initial.
    void backward(const Tensor* d) {
        std::vector<Vec> history(T * N), exps(T * N), dwrite(T * N), dread(T * N), g(N), drate(N);
        for (Index c = first; c < end; c += LANES) {
            const Index count = end - c;
            begin(c);
            for (Index t = 0; t < T; t++) {
                const Vec dy = load(d[0].at(b, t) + c, count);
                advance(t, c, [&](Index n, Vec e, Vec before, Vec after) INLINE_LAMBDA {
                    exps[t * N + n] = e;
                    history[t * N + n] = before;
                    dread[t * N + n] += after * dy;
                });
            }
            for (Index n = 0; n < N; n++) g[n] = load(d[1].at(b, n) + c, count), drate[n] = Vec{};
            for (Index t = T - 1; t >= 0; t--) {
                const Vec step = load(dt.at(b, t) + c, count), value = load(x.at(b, t) + c, count);
                const Vec dy = load(d[0].at(b, t) + c, count), input = step * value;
                const float *write_by = write.at(b, t, group), *read_by = read.at(b, t, group);
                Vec dinput{}, dstep{};
                for (Index n = 0, i = t * N; n < N; n++, i++) {
                    const Vec dh = g[n] + dy * read_by[n], dexponent = dh * history[i] * exps[i];
                    dwrite[i] += dh * input;
                    dinput += dh * write_by[n];
                    dstep += dexponent * rate[n];
                    drate[n] += dexponent * step;
                    g[n] = dh * (exps[i] - shift);
                }
                store(d[2].at(b, t) + c, dinput * step, count);
                store(d[3].at(b, t) + c, dinput * value + dstep, count);
            }
            for (Index n = 0; n < N; n++) {
                store(d[4].at(b, n) + c, drate[n], count);
                store(d[7].at(b, n) + c, g[n], count);
            }
        }
        for (Index t = 0; t < T; t++)
            for (Index n = 0; n < N; n++) {
                d[5].at(b, t, group)[n] = sum(dwrite[t * N + n]);
                d[6].at(b, t, group)[n] = sum(dread[t * N + n]);
            }
    }

  private:
    const Tensor x, dt, A;      // [B,T,C], [B,T,C], [B,N,C]
    const Tensor write, read;   // [B,T,groups,N]
    const Tensor initial;       // [B,N,C]
    const float gain, shift;
    const Index b, group, T = x.size[1], N = A.size[1], first = group * GROUP, end = std::min(x.size[2], first + GROUP);
    std::vector<Vec> state = std::vector<Vec>(N), rate = state;

    void begin(Index c) {
        for (Index n = 0; n < N; n++) {
            state[n] = load(initial.at(b, n) + c, end - c);
            rate[n] = load(A.at(b, n) + c, end - c);
        }
    }

    // One token. Calls visit(n, decay + shift, h before, h after).
    template <class Visit>
    INLINE void advance(Index t, Index c, Visit visit) {
        const Vec step = load(dt.at(b, t) + c, end - c), input = step * load(x.at(b, t) + c, end - c);
        const float* by = write.at(b, t, group);
        Vec* __restrict h = state.data();
        for (Index n = 0; n < N; n++) {
            const Vec e = gain * exponential(step * rate[n]), before = h[n];
            h[n] = (e - shift) * before + input * by[n];
            visit(n, e, before, h[n]);
        }
    }
};

template <class Run>
int for_groups(const Threads& threads, const Tensor* t, float negative, Run run) {
    const Index groups = t[3].size[2];
    return guarded([&] {
        parallel_for(threads, t[0].size[0] * groups,
                     [&](Index task) { run(Scan(t, negative != 0, task / groups, task % groups)); });
    });
}

}  // namespace

// t: x, dt, A, write, read, initial; then y, final.
EXPORT int selective_scan_forward(const Threads* threads, const Tensor* t, float negative) {
    return for_groups(*threads, t, negative, [=](Scan scan) { scan.forward(t[6], t[7]); });
}

EXPORT int selective_scan_backward(const Threads* threads, const Tensor* t, float negative) {
    return for_groups(*threads, t, negative, [=](Scan scan) { scan.backward(t + 6); });
}
