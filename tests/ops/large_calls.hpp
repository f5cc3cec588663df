// Holds an op against a reference at sizes that are cut into many blocks. PyTorch's answers for small calls are in
// tests/parity.
#pragma once

#include "support/testing.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tilegrad::testing {

/// The result of `function`, then the gradient of each floating input for a fixed random upstream gradient.
inline Tensors result_and_gradients(const Function& function, Tensors inputs, Layout layout) {
    Tensors leaves;
    for (Tensor& input : inputs) {
        input = input.to(layout).detach();
        if (is_floating(input.dtype())) leaves.push_back(input.set_requires_grad());
    }
    Tape tape;
    const Tensor y = function(inputs);
    const SeedScope same_dy(7);
    Tensors results = tape.gradient(y, leaves, randn(y.shape()).to(y.dtype()).to(layout));
    results.insert(results.begin(), y.detach());
    return results;
}

/// Checks values and gradients against `reference` in float64: in both layouts, on any workers, and on small
/// isolated tiles. `tolerance` is a share of the largest value of each result.
inline void check_large_call(const Function& function, const Function& reference, const Tensors& inputs,
                             double tolerance = 1e-5) {
    Tensors wide;
    for (const Tensor& input : inputs)
        wide.push_back(is_floating(input.dtype()) ? input.to(DType::Float64) : input);
    const Tensors expected = result_and_gradients(reference, wide, Layout::ChannelsFirst);
    for (const Layout layout : {Layout::ChannelsFirst, Layout::ChannelsLast}) {
        const auto run = [&](const DeviceOptions& options) {
            const DeviceScope scope{Device(options)};
            return result_and_gradients(function, inputs, layout);
        };
        const Tensors alone = run({.tiles = 1, .workers = 1});
        const Tensors shared = run({.tiles = 5, .workers = 2});
        const Tensors isolated = run({.tile_memory = 65536, .workers = 1, .isolated = true});
        for (std::size_t i = 0; i < expected.size(); ++i) {
            CAPTURE(inputs[0].shape(), to_string(layout), i);
            const double largest = max(abs(expected[i])).item<double>();
            CHECK(close(alone[i] / largest, expected[i] / largest, tolerance));
            CHECK(close(isolated[i] / largest, expected[i] / largest, tolerance));
            CHECK(same_bits(shared[i], alone[i]));
        }
    }
}

}  // namespace tilegrad::testing
