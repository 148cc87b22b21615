// Threads that help only while they have a core to themselves.
//
// OpenMP waits for every thread of its team at the end of each call. If another program holds a core, each of the
// hundreds of calls in a small model's step then waits for a turn of the scheduler. Here the caller does all that no
// helper has begun, and a helper that finds its core shared stays away for a while.
#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>

#include "runtime.h"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto PATIENCE = 4ms;  // of a thread that polls, before it sleeps. The gaps within a small step are shorter
constexpr auto STALL = 1ms;     // a yield that takes this long has given the core to someone else
constexpr auto ABSENCE = 30ms;

class Pool {
  public:
    void run(void (*work)(void*), void* context, Index helpers) {
        const std::unique_lock<std::mutex> turn(callers, std::try_to_lock);
        if (!turn) return work(context);
        hire(helpers);
        job = work, argument = context, wanted = helpers;
        open = ++jobs;
        notify(job_posted);
        work(context);
        open = 0;
        wait(helpers_left, [&] { return inside == 0; });
    }

  private:
    std::mutex callers, sleepers;
    std::condition_variable job_posted, helpers_left;
    void (*job)(void*) = nullptr;
    void* argument = nullptr;
    Index hired = 0, jobs = 0;
    std::atomic<Index> wanted{0}, open{0}, inside{0};  // `open` is the number of the job that may be joined, or 0

    void hire(Index helpers) {
        try {
            for (; hired < helpers; hired++) std::thread(&Pool::help, this, hired).detach();
        } catch (const std::system_error&) {  // the system has no more threads, and the work needs none
        }
    }

    void help(Index rank) {
        for (Index done = 0;;) {
            const auto is_new = [&] {
                const Index number = open;
                return number != 0 && number != done && rank < wanted;
            };
            if (!wait(job_posted, is_new)) std::this_thread::sleep_for(ABSENCE);
            inside++;  // first, so that a job that is found open cannot end
            if (is_new()) {
                done = jobs;
                job(argument);
            }
            if (--inside == 0) notify(helpers_left);
        }
    }

    // Returns when the condition holds, or at once with false if another thread has had the core.
    template <class Condition>
    bool wait(std::condition_variable& signal, Condition holds) {
        for (auto start = Clock::now(), now = start; !holds();) {
            std::this_thread::yield();
            const auto before = std::exchange(now, Clock::now());
            if (&signal == &job_posted && now - before > STALL) return false;
            if (now - start > PATIENCE) {
                std::unique_lock<std::mutex> lock(sleepers);
                signal.wait(lock, holds);
                break;
            }
        }
        return true;
    }

    void notify(std::condition_variable& signal) {
        { const std::lock_guard<std::mutex> lock(sleepers); }  // a thread that is about to sleep now has
        signal.notify_all();
    }
};

// Never destroyed, since its threads outlive main(). A forked child has none of them, and starts a pool of its own.
Pool* pool = [] {
    pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
    return new Pool;
}();

}  // namespace

void run_on_pool(void (*work)(void*), void* context, Index helpers) { pool->run(work, context, helpers); }
