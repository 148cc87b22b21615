// Runs several kernels in one call from Python, and remembers them so that one more call can run them backward.
#pragma once

#include <array>
#include <initializer_list>
#include <list>
#include <optional>
#include <utility>

#include "runtime.h"

// A kernel takes its inputs, what it keeps, and its outputs. Its backward pass takes the inputs, what was kept, and
// then the gradients of the outputs and of the inputs.
using Kernel = int(const Threads*, const Tensor*, float);

// Contiguous numbers, and their gradient once anything has added to it.
struct Numbers {
    float* data;
    Index count;
    float* gradient = nullptr;
    bool has_gradient = false;
    std::optional<Scratch> own_data = {}, own_gradient = {};
};

// Those numbers in some shape. The default is an absent tensor.
struct Value {
    Numbers* numbers = nullptr;
    Tensor tensor = {};

    explicit operator bool() const { return numbers != nullptr; }

    // One size may be -1, for what is left.
    Value view(std::initializer_list<Index> shape) const {
        if (!numbers) return {};
        Index known = 1, stride = 1;
        for (Index size : shape) known *= std::max<Index>(size, 1);
        Tensor viewed{numbers->data, {}, {}};
        for (Index axis = shape.size(); axis-- > 0; stride *= viewed.size[axis]) {
            viewed.size[axis] = shape.begin()[axis] < 0 ? numbers->count / known : shape.begin()[axis];
            viewed.stride[axis] = stride;
        }
        return {numbers, viewed};
    }

    Tensor shaping(float* other) const {
        Tensor same = tensor;
        same.data = other;
        return same;
    }
};

class Tape {
  public:
    // Forgets any earlier pass. Returns the caller's tensors, which are contiguous and outlive the tape. The last is
    // for the result.
    template <size_t COUNT>
    std::array<Value, COUNT> start(const Threads* given_threads, const Tensor* tensors) {
        *this = {};
        threads = given_threads;
        std::array<Value, COUNT> values;
        for (size_t i = 0; i < COUNT; i++) {
            Index count = 1;
            for (Index size : tensors[i].size) count *= std::max<Index>(size, 1);
            if (tensors[i]) values[i] = {&all.emplace_back(Numbers{tensors[i].data, count}), tensors[i]};
            callers.push_back(values[i].numbers);
        }
        return values;
    }

    Value fresh(std::initializer_list<Index> shape) {
        Numbers& numbers = all.emplace_back(Numbers{nullptr, 1});
        for (Index size : shape) numbers.count *= size;
        numbers.data = numbers.own_data.emplace(numbers.count).data();
        return Value{&numbers}.view(shape);
    }

    // Returns the first output.
    Value run(Kernel forward, Kernel backward, std::vector<Value> inputs, std::vector<Value> kept,
              std::vector<Value> outputs, float scalar = 0) {
        std::vector<Tensor> tensors;
        for (const auto* values : {&inputs, &kept, &outputs})
            for (const Value& value : *values) tensors.push_back(value.tensor);
        if (forward(threads, tensors.data(), scalar)) throw std::bad_alloc();
        tensors.resize(inputs.size() + kept.size());
        steps.push_back({backward, tensors, inputs, outputs, scalar});
        return outputs[0];
    }

    // `gradients` has one for each of the caller's tensors. It reads that of the result, and writes the others.
    void backward(const Threads* given_threads, const Tensor* gradients) {
        threads = given_threads;
        for (size_t i = 0; i < callers.size(); i++)
            if (callers[i]) callers[i]->gradient = gradients[i].data;
        callers.back()->has_gradient = true;
        for (; !steps.empty(); steps.pop_back()) differentiate(steps.back());
    }

  private:
    struct Step {
        Kernel* backward;
        std::vector<Tensor> tensors;
        std::vector<Value> inputs, outputs;
        float scalar;
    };
    const Threads* threads = nullptr;  // of the call that is running
    std::list<Numbers> all;
    std::vector<Numbers*> callers;
    std::vector<Step> steps;

    static float* gradient_of(Numbers& numbers) {
        if (!numbers.gradient) numbers.gradient = numbers.own_gradient.emplace(numbers.count).data();
        return numbers.gradient;
    }

    void differentiate(Step& step) {
        for (const Value& output : step.outputs) {
            float* gradient = gradient_of(*output.numbers);
            if (!output.numbers->has_gradient) std::fill_n(gradient, output.numbers->count, 0.f);
            step.tensors.push_back(output.shaping(gradient));
        }
        std::list<std::pair<Numbers*, Scratch>> addends;  // for inputs that have a gradient already
        for (const Value& input : step.inputs) {
            float* target = input ? gradient_of(*input.numbers) : nullptr;
            if (input && std::exchange(input.numbers->has_gradient, true))
                target = addends.emplace_back(input.numbers, input.numbers->count).second.data();
            step.tensors.push_back(input.shaping(target));
        }
        if (step.backward(threads, step.tensors.data(), step.scalar)) throw std::bad_alloc();
        for (const auto& [numbers, addend] : addends)
            for (Index i = 0; i < numbers->count; i++) numbers->gradient[i] += addend.data()[i];
        for (const Value& output : step.outputs) {  // so that the next step reuses memory that is in the cache
            output.numbers->own_data.reset();
            output.numbers->own_gradient.reset();
        }
    }
};
