// What every kernel is handed: tensors as pointers and strides, and threads.
#pragma once

#include <atomic>
#include <memory>
#include <new>
#include <thread>
#include <type_traits>
#include <vector>

#include "simd.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

constexpr float L2_EPS = 1e-6f;  // that of l2_norm in ../fused.py

// fp32, up to four axes, the last one contiguous. The caller has checked the shapes.
struct Tensor {
    float* data;  // null for an optional tensor that is absent
    Index size[4], stride[4];

    explicit operator bool() const { return data != nullptr; }
    INLINE float* at(Index a, Index b = 0, Index c = 0) const {
        return data + a * stride[0] + b * stride[1] + c * stride[2];
    }
};

struct Threads {
    // GOMP_parallel, from the OpenMP runtime that torch loaded, if torch has threads at work. Its idle ones spin, so
    // ours would compete with them for the cores. Otherwise null, and the threads are those of pool.cpp.
    void (*parallel)(void (*)(void*), void*, unsigned, unsigned);
    Index count;
};

// Calls work(context) on this thread, and on as many as `helpers` others if they are free. Returns when all calls have.
void run_on_pool(void (*work)(void*), void* context, Index helpers);

// A decaying state passes through the denormal range, where arithmetic is many times slower.
struct FlushDenormals {
#if defined(__SSE__)
    unsigned saved = _mm_getcsr();
    FlushDenormals() { _mm_setcsr(saved | 0x8040); }
    ~FlushDenormals() { _mm_setcsr(saved); }
#elif defined(__aarch64__)
    uint64_t saved;
    FlushDenormals() {
        asm volatile("mrs %0, fpcr" : "=r"(saved));
        asm volatile("msr fpcr, %0" : : "r"(saved | 1 << 24) : "memory");
    }
    ~FlushDenormals() { asm volatile("msr fpcr, %0" : : "r"(saved) : "memory"); }
#endif
};

// Calls run(task) for each task. Kernels cut their work into tasks by shape alone, and no two tasks add to the same
// number, so results have the same bits at any thread count.
template <class Run>
void parallel_for(const Threads& threads, Index tasks, Run run) {
    // Neighbouring tasks write to neighbouring memory, so each thread starts on one unbroken share. Then it helps
    // with the other shares, so that none waits for a thread that is slow to come.
    struct alignas(64) Share {
        std::atomic<Index> taken{0};
    };
    const Index count = std::max<Index>(std::min(threads.count, tasks), 1);
    std::vector<Share> shares(count);
    std::atomic<Index> arrivals{1};
    std::atomic<bool> out_of_memory{false};
    const auto caller = std::this_thread::get_id();
    auto work = [&] {
        [[maybe_unused]] FlushDenormals flush;
        const Index own = std::this_thread::get_id() == caller ? 0 : arrivals++;
        try {
            for (Index turn = 0; turn < count; turn++) {
                const Index share = (own + turn) % count;
                const Index first = tasks * share / count, end = tasks * (share + 1) / count;
                for (Index task; (task = first + shares[share].taken++) < end;) run(task);
            }
        } catch (const std::bad_alloc&) {
            out_of_memory = true;
        }
    };
    const auto call = [](void* function) { (*static_cast<decltype(work)*>(function))(); };
    if (count == 1) work();
    else if (threads.parallel) threads.parallel(call, &work, threads.count, 0);
    else run_on_pool(call, &work, count - 1);
    if (out_of_memory) throw std::bad_alloc();
}

// No exception may reach Python: an entry point returns 0, or 1 if memory ran out.
template <class Run>
int guarded(Run run) {
    try {
        run();
        return 0;
    } catch (const std::bad_alloc&) {
        return 1;
    }
}

// One task for each sequence of t[0], which is [B,...].
template <class Sequence, class Run>
int for_sequences(const Threads& threads, const Tensor* t, Run run) {
    return guarded([&] { parallel_for(threads, t[0].size[0], [&](Index b) { run(Sequence(t, b)); }); });
}

// One task for each head of each sequence of t[0], which is [B,T,H,...].
template <class Head, class Run>
int for_heads(const Threads& threads, const Tensor* t, Run run) {
    const Index H = t[0].size[2];
    return guarded([&] {
        parallel_for(threads, t[0].size[0] * H, [&](Index task) { run(Head(t, task / H, task % H)); });
    });
}

// Turns a run-time flag into a compile-time one.
template <class Run>
INLINE void specialise(bool flag, Run run) {
    flag ? run(std::true_type{}) : run(std::false_type{});
}

// Working memory that is not filled with zeros first.
class Scratch {
  public:
    explicit Scratch(Index floats) : memory(new Vec[ceil_div(floats, LANES)]) {}
    Vec* vectors() const { return memory.get(); }
    float* data() const { return reinterpret_cast<float*>(vectors()); }

  private:
    std::unique_ptr<Vec[]> memory;
};

// out[i] = the sum over tasks of partial[task][i], in a fixed order. Tasks lie `stride` vectors apart.
inline void add_partials(const Vec* partial, Index tasks, Index stride, float* out, Index count) {
    for (Index i = 0; i * LANES < count; i++) {
        Vec total{};
        for (Index task = 0; task < tasks; task++) total += partial[task * stride + i];
        store(out + i * LANES, total, count - i * LANES);
    }
}
