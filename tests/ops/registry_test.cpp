// Walks the registry. TILEGRAD_OP=NAME tests that op alone, and TILEGRAD_SEEDS=200 draws the samples that often.
#include "tilegrad/autograd/registry.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "support/testing.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/catch2.hpp"
#include "tilegrad/ops/elementwise/math.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

void for_each_sample_of(const RegisteredOp& op, const std::function<void(const Sample&)>& test) {
    const Samples samples = op.samples();
    CHECK_FALSE(samples.empty());
    for (std::size_t i = 0; i < samples.size(); ++i) {
        INFO("sample " << i);
        try {
            test(samples[i]);
        } catch (const Error& error) {
            FAIL_CHECK(error.what());
        }
    }
}

/// Calls `test` for each op, and each seed.
void for_each_op(const std::function<void(const RegisteredOp&)>& test) {
    const char* only = std::getenv("TILEGRAD_OP");
    const char* seeds = std::getenv("TILEGRAD_SEEDS");
    int ops = 0;
    for (const RegisteredOp& op : registered_ops()) {
        if (only != nullptr && op.name != only) continue;
        ++ops;
        for (int seed = 1; seed <= (seeds == nullptr ? 1 : std::stoi(seeds)); ++seed) {
            INFO("op " << op.name << ", seed " << seed);
            manual_seed(seed);
            test(op);
        }
    }
    INFO("TILEGRAD_OP must be the name of an op that a TILEGRAD_REGISTER_OPS line lists");
    REQUIRE(ops > 0);
}

void for_each_sample(const std::function<void(const Sample&)>& test) {
    for_each_op([&](const RegisteredOp& op) { for_each_sample_of(op, test); });
}

bool is_floating_tensor(const Tensor& x) { return x.defined() && is_floating(x.dtype()); }

Tensors each(Tensors inputs, const std::function<Tensor(const Tensor&)>& change) {
    for (Tensor& x : inputs) x = x.defined() ? change(x) : x;
    return inputs;
}

Tensors in_dtype(const Tensors& inputs, DType dtype) {
    return each(inputs, [=](const Tensor& x) { return is_floating(x.dtype()) ? x.to(dtype) : x; });
}

/// The output for `inputs`, from the same random state each time.
Tensor output_for(const Sample& sample, const Tensors& inputs) {
    const SeedScope seed(2);
    return sample.function(inputs);
}

bool has_gradient(const Sample& sample) {
    return std::ranges::any_of(sample.inputs, is_floating_tensor) &&
           is_floating_tensor(output_for(sample, sample.inputs));
}

/// The output, then the gradient of each input for which `wanted` holds, for a fixed upstream gradient.
Tensors results_for(const Sample& sample, const Tensors& given, const std::function<bool(std::size_t)>& wanted) {
    Tensors inputs = each(given, &Tensor::detach);
    Tensors leaves;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (is_floating_tensor(inputs[i]) && wanted(i)) leaves.push_back(inputs[i].set_requires_grad());
    }
    const SeedScope seed(2);
    Tape tape;
    // An op that has nothing to do may return its input, which no tape has recorded.
    const Tensor y = sample.function(inputs).clone();
    if (!tape.recorded(y)) return {y};
    Tensors results = tape.gradient(y, leaves, randn(y.shape(), y.dtype()));
    results.insert(results.begin(), y);
    return results;
}

Tensors results_for(const Sample& sample, const Tensors& inputs) {
    return results_for(sample, inputs, [](std::size_t) { return true; });
}

void check_close(const Tensors& actual, const Tensors& expected, double tolerance) {
    REQUIRE(actual.size() == expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
        INFO("result " << i << ": the output, then the gradients");
        CHECK(close(actual[i], expected[i], tolerance));
    }
}

}  // namespace

TEST_CASE("every op has the right first and second derivatives", "[gradients]") {
    for_each_sample([](const Sample& sample) {
        if (!has_gradient(sample)) return;
        // In float32 the check covers the float64 kernels too. Projections find the same faults, sooner.
        CHECK_THAT(check_grad(sample.function, in_dtype(sample.inputs, DType::Float32),
                              {.order = 2, .full_jacobian = false, .seed = random_state().seed}),
                   Passes());
    });
}

TEST_CASE("every op gives a subgradient where its inputs are zero or tied", "[gradients]") {
    int on_kinks = 0;
    for_each_sample([&](const Sample& sample) {
        if (!has_gradient(sample)) return;
        const auto whole_numbers = [](const Tensor& x) { return is_floating(x.dtype()) ? round(x) : x; };
        const GradReport report = check_grad(sample.function, each(sample.inputs, whole_numbers),
                                             {.full_jacobian = false, .seed = random_state().seed});
        // Rounding may have led to a pole, or out of the op's domain.
        if (report.has(GradFault::NotFinite)) return;
        CHECK_THAT(report, Passes());
        on_kinks += report.kink ? 1 : 0;
    });
    if (std::getenv("TILEGRAD_OP") == nullptr) CHECK(on_kinks > 30);
}

TEST_CASE("an op's gradient for one input does not depend on which others are wanted", "[gradients]") {
    for_each_sample([](const Sample& sample) {
        if (!has_gradient(sample) || sample.inputs.size() < 2) return;
        const Tensors all = results_for(sample, sample.inputs);
        std::size_t next = 1;
        for (std::size_t i = 0; i < sample.inputs.size() && next < all.size(); ++i) {
            if (!is_floating_tensor(sample.inputs[i])) continue;
            const Tensors alone = results_for(sample, sample.inputs, [=](std::size_t other) { return other == i; });
            CHECK(close(alone.size() > 1 ? alone[1] : zeros_like(all[next]), all[next], 1e-12));
            ++next;
        }
    });
}

TEST_CASE("every op agrees across dtypes", "[dtypes]") {
    const DType dtype = GENERATE(DType::Float32, DType::Float16, DType::BFloat16);
    INFO(dtype);
    const double tolerance = dtype == DType::Float32 ? 1e-5 : (dtype == DType::Float16 ? 4e-3 : 3e-2);
    for_each_sample([&](const Sample& sample) {
        const Tensors inputs = in_dtype(sample.inputs, dtype);
        CHECK(close(output_for(sample, inputs), output_for(sample, in_dtype(inputs, DType::Float64)), tolerance));
        if (dtype == DType::Float32 || !has_gradient(sample)) return;
        CHECK_THAT(check_grad(sample.function, inputs, {.full_jacobian = false}), Passes());
    });
}

TEST_CASE("every op agrees across layouts and strided views", "[layouts]") {
    const DType dtype = GENERATE(DType::Float32, DType::Float64);
    INFO(dtype);
    const double tolerance = dtype == DType::Float32 ? 2e-5 : 1e-12;
    for_each_sample([&](const Sample& sample) {
        const Tensors inputs = in_dtype(sample.inputs, dtype);
        const Tensors expected = results_for(sample, each(inputs, &Tensor::contiguous));
        const auto channels_last = [](const Tensor& x) { return x.to(Layout::ChannelsLast); };
        check_close(results_for(sample, each(inputs, channels_last)), expected, tolerance);
        check_close(results_for(sample, each(inputs, strided_copy)), expected, tolerance);
    });
}

TEST_CASE("every op is cut, has the same bits for any tiles and workers, and the host's values when isolated",
          "[devices]") {
    const Layout layout = GENERATE(Layout::ChannelsFirst, Layout::ChannelsLast);
    INFO(to_string(layout));
    for_each_op([&](const RegisteredOp& op) {
        std::map<std::string, std::int64_t> blocks;
        for_each_sample_of(op, [&](const Sample& sample) {
            const Tensors inputs =
                each(in_dtype(sample.inputs, DType::Float32), [=](const Tensor& x) { return x.to(layout); });
            const auto check = [&](const DeviceOptions& device, const DeviceCheckOptions& options) {
                const CaseReport report = check_on_device(sample.function, inputs, Device(device), options);
                CHECK_THAT(report, Passes());
                for (const auto& [kernel, count] : report.blocks) blocks[kernel] = std::max(blocks[kernel], count);
            };
            check({.tiles = 7, .workers = 2}, {.tolerance = 0, .reference = {.tiles = 1, .workers = 1}});
            check(ipu_mk2, {});
            const DeviceOptions one_tile{.tiles = 1, .tile_memory = 65536, .workers = 1, .isolated = true};
            check(one_tile, {});
            for (const auto& [tiles, workers] : {std::pair(4, 2), std::pair(7, 3), std::pair(1472, 2)}) {
                check({tiles, one_tile.tile_memory, workers, true}, {.tolerance = 0, .reference = one_tile});
            }
        });
        CHECK_FALSE(blocks.empty());
        for (const auto& [kernel, count] : blocks) {
            INFO("kernel " << kernel << " needs a sample that can be cut into blocks");
            // Those two copy the thread's random state, which is one value.
            CHECK((count > 1 || kernel == "note_random_state" || kernel == "restore_random_state"));
        }
    });
}

TEST_CASE("every op gives the host's values in the smallest tiles that hold it", "[devices]") {
    const Layout layout = GENERATE(Layout::ChannelsFirst, Layout::ChannelsLast);
    INFO(to_string(layout));
    for_each_sample([&](const Sample& sample) {
        const Tensors inputs =
            each(in_dtype(sample.inputs, DType::Float32), [=](const Tensor& x) { return x.to(layout); });
        // These are the planner's own cuts, and the methods that ops choose when a tile is short of memory.
        for (std::size_t bytes = 32768; bytes >= 256; bytes /= 2) {
            const Device device({.tiles = 7, .tile_memory = bytes, .workers = 1, .isolated = true});
            const CaseReport report = check_on_device(sample.function, inputs, device);
            if (report.cases[0].text.find("smallest block needs") != std::string::npos) break;
            CHECK_THAT(report, Passes());
        }
    });
}
