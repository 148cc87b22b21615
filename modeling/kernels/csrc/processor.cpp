// What this build and this processor can do. The baseline library is asked before a wider one is loaded.
#include "runtime.h"

// Whether the registers hold enough sums to beat a library's multiply. NEON's do, and SSE's do not.
EXPORT int multiplies_fast() { return LANES * REGISTERS >= 128; }

#if defined(__x86_64__)
EXPORT int supports_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

EXPORT int supports_avx512() {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl");
}
#else
EXPORT int supports_avx2() { return 0; }
EXPORT int supports_avx512() { return 0; }
#endif
