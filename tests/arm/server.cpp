// Runs the kernels in a process of their own, which may be of another processor. emulated.py is the other side.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "../../modeling/kernels/csrc/runtime.h"

// Integers and floats go in different registers, so this one type calls every kernel.
using Function = int64_t(const Threads*, const Tensor*, void*, float, float, float, float);

struct Request {
    char name[64];
    Index threads, tensors;
    void* tape;
    float scalars[4];
};

static void receive(void* to, size_t bytes) {
    if (fread(to, 1, bytes, stdin) != bytes) exit(0);
}

int main() {
    for (Request request;; fflush(stdout)) {
        receive(&request, sizeof request);
        std::vector<Tensor> tensors(request.tensors);
        std::vector<Index> bytes(request.tensors);
        receive(tensors.data(), tensors.size() * sizeof(Tensor));
        receive(bytes.data(), bytes.size() * sizeof(Index));
        for (Index i = 0; i < request.tensors; i++)
            if (tensors[i]) receive(tensors[i].data = static_cast<float*>(malloc(bytes[i])), bytes[i]);

        const Threads threads{nullptr, request.threads};
        const auto [a, b, c, d] = request.scalars;
        const auto function = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, request.name));
        const int64_t result = function(&threads, tensors.data(), request.tape, a, b, c, d);
        fwrite(&result, sizeof result, 1, stdout);
        for (Index i = 0; i < request.tensors; i++) {
            fwrite(tensors[i].data, 1, bytes[i], stdout);
            if (!request.tape) free(tensors[i].data);  // a tape reads them again in its backward pass
        }
    }
}
