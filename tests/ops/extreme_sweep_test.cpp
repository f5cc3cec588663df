// Runs the registry's samples and the composed functions on extreme values, forward and backward, against float64.
// TILEGRAD_OP=NAME tests that op alone, and TILEGRAD_SEEDS=20 draws the values that often.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <optional>

#include "support/testing.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/ops/common/folding.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double float_epsilon = std::numeric_limits<float>::epsilon();

using Values = std::vector<double>;
using Change = std::function<Tensor(const Tensor&)>;

/// A function of float64 inputs of these shapes.
RegisteredOp call(const std::string& name, const std::vector<Shape>& shapes, const Function& function) {
    return {name, [=] {
                Tensors inputs;
                for (const Shape& shape : shapes) inputs.push_back(randn(shape, DType::Float64));
                return Samples{{function, inputs}};
            }};
}

/// The registry, the functions that are made of several ops, and options that the samples leave out.
std::vector<RegisteredOp> swept_ops() {
    using X = const Tensors&;
    const Shape rows{3, 21};
    const Shape images{2, 4, 3, 3};
    const Tensor labels = from_vector(std::vector<std::int64_t>{0, 20, 7}, {3});
    const Tensor shares = reshape(linspace(0, 1, 63), rows);
    const Tensor weights = linspace(0.5, 2, 21);
    const std::vector<Shape> heads{{2, 5, 4}, {2, 5, 4}, {2, 5, 3}};
    std::vector<RegisteredOp> ops = {
        call("stddev", {rows}, [](X x) { return stddev(x[0], {1}); }),
        call("stddev of columns", {rows}, [](X x) { return stddev(x[0], {0}); }),
        call("prod", {{3, 4}}, [](X x) { return prod(x[0], {1}); }),
        call("normalize", {rows}, [](X x) { return normalize(x[0]); }),
        call("normalize, p = 3", {rows}, [](X x) { return normalize(x[0], 3); }),
        call("cosine_similarity", {rows, rows}, [](X x) { return cosine_similarity(x[0], x[1]); }),
        call("instance_norm", {images}, [](X x) { return instance_norm(x[0]); }),
        call("layer_norm, eps = 0", {rows}, [](X x) { return layer_norm(x[0], {21}, {}, {}, 0); }),
        call("group_norm, eps = 0", {images}, [](X x) { return group_norm(x[0], 2, {}, {}, 0); }),
        call("glu", {{3, 8}}, [](X x) { return glu(x[0]); }),
        call("prelu", {images, {4}}, [](X x) { return prelu(x[0], x[1]); }),
        call("selu", {rows}, [](X x) { return selu(x[0]); }),
        call("nll_loss", {rows}, [=](X x) { return nll_loss(x[0], labels, {.label_smoothing = 0.1}); }),
        call("soft cross_entropy", {rows}, [=](X x) { return cross_entropy(x[0], shares / 21); }),
        call("kl_div", {rows}, [=](X x) { return kl_div(x[0], shares.to(DType::BFloat16).to(x[0].dtype())); }),
        call("weighted logits", {rows},
             [=](X x) {
                 const Tensor target = (shares > 0.5).to(x[0].dtype());
                 return binary_cross_entropy_with_logits(x[0], target, {weights, Reduction::None, weights});
             }),
        call("attention", heads, [](X x) { return scaled_dot_product_attention(x[0], x[1], x[2]); }),
        call("causal attention", heads,
             [](X x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = true}); }),
        call("Winograd conv", {{2, 8, 16, 16}, {8, 8, 3, 3}},
             [](X x) { return conv(x[0], x[1], {}, {.padding = {1}}); }),
    };
    const auto in_passes = [&](const std::string& name, const Change& function) {
        ops.push_back(call(name + " in passes", {{3, 300}}, [=](X x) {
            const DeviceScope scope(Device({.tiles = 1, .tile_memory = 9000, .workers = 1, .isolated = true}));
            REQUIRE_FALSE(detail::lines_fit(x[0], 1));
            return function(x[0]);
        }));
    };
    in_passes("softmax", [](const Tensor& x) { return softmax(x, 1); });
    in_passes("cross_entropy", [=](const Tensor& x) { return cross_entropy(x, labels); });
    in_passes("layer_norm", [](const Tensor& x) { return layer_norm(x, {300}); });
    in_passes("rms_norm", [](const Tensor& x) { return rms_norm(x, {300}, {}, 1e-6); });
    for (const double p : {0.5, 1.0, 2.0, 40.0, infinity}) {
        ops.push_back(call(fmt::format("norm, p = {}", p), {rows}, [=](X x) { return norm(x[0], p, {1}); }));
        ops.push_back(
            call(fmt::format("lp_pool, p = {}", p), {images}, [=](X x) { return global_lp_pool(x[0], p); }));
    }
    for (const double n : {3.0, -2.0, 0.5, -0.5, -1.0, 1.5})
        ops.push_back(call(fmt::format("pow(x, {})", n), {rows}, [=](X x) { return pow(abs(x[0]), n); }));
    for (const double n : {1e-42, 1e-20, 1e20, 1e42}) {
        const auto add = [&](const std::string& name, const Function& function) {
            ops.push_back(call(fmt::format("{}, n = {}", name, n), {rows, rows}, function));
        };
        add("x * n", [=](X x) { return x[0] * n; });
        add("x / n", [=](X x) { return x[0] / n; });
        add("n / x", [=](X x) { return n / x[0]; });
        add("leaky_relu", [=](X x) { return leaky_relu(x[0], n); });
        add("softplus", [=](X x) { return softplus(x[0], n); });
        add("huber_loss", [=](X x) { return huber_loss(x[0], x[1], Reduction::Mean, n); });
        add("smooth_l1_loss", [=](X x) { return smooth_l1_loss(x[0], x[1], Reduction::Mean, n); });
        add("layer_norm", [=](X x) { return layer_norm(x[0], {21}, {}, {}, n); });
        add("batch_norm", [=](X x) { return batch_norm(x[0], {}, {}, {}, {}, {.training = true, .eps = n}); });
    }
    std::ranges::copy(registered_ops(), std::back_inserter(ops));
    return ops;
}

/// Where an op stops short, as docs/limits.md says.
struct Limits {
    double largest_input = infinity;  ///< It adds up products, quotients or windows in float32.
    bool saturates = false;           ///< Its gradient comes from its output, and is as precise as that is near 1.
    std::size_t first_weight = SIZE_MAX;  ///< Its inputs from this one on must be finite.
};

Limits limits_of(const std::string& op) {
    const auto is_any = [&](std::initializer_list<const char*> parts) {
        return std::ranges::any_of(parts, [&](const char* part) { return op.find(part) != std::string::npos; });
    };
    const bool has_gates = op == "lstm" || op == "gru" || op == "rnn";
    Limits limits{.saturates = op == "sigmoid" || op == "tanh" || op.starts_with("softmax") || has_gates ||
                               is_any({"attention", "glu"})};
    if (is_any({"rfft"}) || op == "stft") limits.first_weight = 0;
    if (is_any({"conv", "_norm"})) limits.first_weight = op == "conv_weight_backward" ? 0 : 1;
    if (is_any({"conv", "matmul", "einsum", "linear", "avg_pool", "grid_sample", "fmod", "remainder"}) ||
        op == "divide")
        limits.largest_input = 1e35;
    if (is_any({"attention"}) || has_gates || op == "stft") limits.largest_input = 1e18;
    return limits;
}

bool is_floating_tensor(const Tensor& x) { return x.defined() && is_floating(x.dtype()); }

/// `inputs` with `change` made to the floating ones, or to the one at `only`.
Tensors changed(Tensors inputs, const Change& change, std::optional<std::size_t> only = {}) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (is_floating_tensor(inputs[i]) && only.value_or(i) == i) inputs[i] = change(inputs[i]);
    }
    return inputs;
}

Tensors in_dtype(const Tensors& inputs, DType dtype) {
    return changed(inputs, [=](const Tensor& x) { return x.to(dtype).clone(); });
}

/// The output, or an undefined tensor if the op refuses these values.
Tensor output_for(const Sample& sample, const Tensors& inputs) {
    const SeedScope seed(2);
    try {
        return sample.function(inputs).clone();
    } catch (const Error&) {
        return {};
    }
}

/// The output, then the gradient of each floating input. Under an outer tape, rules take their other path.
std::vector<Values> results_for(const Sample& sample, const Tensors& given, const Tensor& dy, bool recorded) {
    Tensors leaves;
    const Tensors inputs =
        changed(given, [&](const Tensor& x) { return leaves.emplace_back(x.clone().set_requires_grad()); });
    std::optional<Tape> outer;
    if (recorded) outer.emplace();
    Tape tape;
    const Tensor y = output_for(sample, inputs);
    if (!y.defined()) return {};
    std::vector<Values> results{y.to_vector<double>()};
    if (!tape.recorded(y)) return results;
    for (const Tensor& dx : tape.gradient(y, leaves, dy.to(y.dtype()))) results.push_back(dx.to_vector<double>());
    return results;
}

struct Subject {
    Sample sample;
    Limits limits;
    std::vector<std::size_t> floating;  ///< The inputs that can be changed.
};

/// Calls `test` for each sample with floating inputs and a floating output.
void for_each_sample(const std::function<void(const Subject&)>& test) {
    const char* only = std::getenv("TILEGRAD_OP");
    const char* seeds = std::getenv("TILEGRAD_SEEDS");
    for (const RegisteredOp& op : swept_ops()) {
        if (only != nullptr && op.name != only) continue;
        if (op.name == "recompute") continue;  // It only runs other ops.
        for (int seed = 1; seed <= (seeds == nullptr ? 1 : std::stoi(seeds)); ++seed) {
            manual_seed(seed);
            int number = 0;
            for (const Sample& sample : op.samples()) {
                INFO("op " << op.name << ", seed " << seed << ", sample " << number++);
                std::vector<std::size_t> floating;
                for (std::size_t i = 0; i < sample.inputs.size(); ++i) {
                    if (is_floating_tensor(sample.inputs[i])) floating.push_back(i);
                }
                if (floating.empty() || !is_floating(sample.function(sample.inputs).dtype())) continue;
                test({sample, limits_of(op.name), floating});
            }
        }
    }
}

struct Range {
    double smallest;  ///< Errors below it do not count.
    double largest;
    double tolerance;
};

Range range_of(DType dtype) {
    if (dtype == DType::Float16) return {1e-7, 65000, 2e-3};
    return {1e-36, 3.3e38, dtype == DType::BFloat16 ? 1.6e-2 : 2e-5};
}

/// Wherever `expected` fits the range, `actual` is within the tolerance of the largest such value. It may also be
/// off by as much as the `nearby` results are, which come from inputs that differ by a few float32 roundings.
Verdict agrees(const Values& actual, const Values& expected, const std::vector<Values>& nearby, Range range) {
    const auto fits = [&](std::size_t i) { return std::abs(expected[i]) <= range.largest; };
    double allowed = range.smallest;
    for (std::size_t i = 0; i < expected.size(); ++i) {
        if (!fits(i)) continue;
        allowed = std::max(allowed, range.tolerance * std::abs(expected[i]));
        for (const Values& other : nearby) allowed = std::max(allowed, std::abs(other[i] - expected[i]));
    }
    for (std::size_t i = 0; i < expected.size(); ++i) {
        if (!fits(i) || (std::isfinite(actual[i]) && std::abs(actual[i] - expected[i]) <= allowed)) continue;
        return {fmt::format("element {} is {}, expected {} within {}", i, actual[i], expected[i], allowed)};
    }
    return {};
}

/// Compares the sample in `dtype` with itself in float64, for upstream gradients of about `loss_scale`.
void check_against_float64(const Subject& subject, const Tensors& values, DType dtype, double loss_scale) {
    const Sample& sample = subject.sample;
    const Range range = range_of(dtype);
    Range of_gradients = range;
    double size = loss_scale;
    const auto within_limits = [&](const Tensor& x) {
        const double largest = max(abs(x)).item<double>();
        const double allowed = std::min({largest, range.largest, subject.limits.largest_input});
        size *= std::max(allowed, 1.0);
        return largest > allowed ? x * (allowed / largest) : x;
    };
    const Tensors narrow = in_dtype(changed(values, within_limits), dtype);
    if (subject.limits.saturates)
        of_gradients.smallest += 4 * float_epsilon * (values.size() > 1 ? size : loss_scale);
    const Tensors wide = in_dtype(narrow, DType::Float64);
    const Tensor y = output_for(sample, wide);
    if (!y.defined()) return;
    // Outputs that overflow are left unused.
    const Tensor dy = where(abs(y) <= range.largest, randn(y.shape(), DType::Float64) * loss_scale, 0)
                          .to(dtype)
                          .to(DType::Float64);
    const std::vector<Values> expected = results_for(sample, wide, dy, false);

    std::vector<std::vector<Values>> nearby(expected.size());
    const auto nudged = [](const Tensor& x) { return x + x * randn(x.shape(), x.dtype()) * (4 * float_epsilon); };
    for (int draw = 0; draw < 2; ++draw) {
        const std::vector<Values> other = results_for(sample, changed(wide, nudged), nudged(dy), false);
        for (std::size_t i = 0; i < other.size(); ++i) nearby[i].push_back(other[i]);
    }
    for (const bool recorded : {false, true}) {
        const std::vector<Values> actual = results_for(sample, narrow, dy, recorded);
        REQUIRE(actual.size() == expected.size());
        for (std::size_t i = recorded ? 1 : 0; i < actual.size(); ++i) {
            const Verdict verdict = agrees(actual[i], expected[i], nearby[i], i == 0 ? range : of_gradients);
            if (!verdict) FAIL_CHECK("result " << i << (recorded ? " under two tapes: " : ": ") << verdict);
        }
    }
}

struct Regime {
    std::string name;
    DType dtype;
    Change change;
    bool first_only = false;  ///< Otherwise the second input is changed too, and then all are.
    double loss_scale = 1;
};

std::vector<Regime> regimes() {
    using enum DType;
    const auto times = [](double factor) { return [=](const Tensor& x) { return x * factor; }; };
    const auto plus = [](double offset) { return [=](const Tensor& x) { return x + offset; }; };
    const auto all = [](double value) {
        return [=](const Tensor& x) { return full(x.shape(), value, x.dtype()); };
    };
    const auto up_to = [](double top) { return [=](const Tensor& x) { return abs(x) / max(abs(x)) * top; }; };
    return {{"times 30", Float32, times(30)},
            {"times 1e25", Float32, times(1e25)},
            {"times 1e-25", Float32, times(1e-25)},
            {"up to 1e38", Float32, up_to(1e38), true},
            {"plus 1e4", Float32, plus(1e4)},
            {"minus 200", Float32, plus(-200)},
            {"all 0", Float32, all(0)},
            {"all 1e30", Float32, all(1e30)},
            {"huge gradients", Float32, times(1), true, 1e30},
            {"tiny gradients", Float32, times(1), true, 1e-30},
            {"huge values and gradients", Float32, times(1e15), true, 1e20},
            {"tiny values and gradients", Float32, times(1e-15), true, 1e-20},
            {"huge values, tiny gradients", Float32, times(1e15), true, 1e-20},
            {"tiny values, huge gradients", Float32, times(1e-15), true, 1e20},
            {"bfloat16 times 1e25", BFloat16, times(1e25)},
            {"bfloat16 plus 100", BFloat16, plus(100)},
            {"float16 times 300", Float16, times(300)},
            {"float16 times 1e-3", Float16, times(1e-3)},
            {"float16 under a loss scale", Float16, times(4), true, 8192}};
}

}  // namespace

TEST_CASE("results and gradients that fit their dtype come out") {
    int samples = 0;
    for_each_sample([&](const Subject& subject) {
        ++samples;
        for (const Regime& regime : regimes()) {
            const auto check = [&](std::optional<std::size_t> only) {
                INFO(regime.name << ", " << (only ? fmt::format("input {}", *only) : "all inputs"));
                check_against_float64(subject, changed(subject.sample.inputs, regime.change, only), regime.dtype,
                                      regime.loss_scale);
            };
            check(subject.floating[0]);
            if (subject.floating.size() < 2 || regime.first_only) continue;
            check(subject.floating[1]);
            check({});
        }
    });
    CHECK(samples > 0);
}

TEST_CASE("an infinity or NaN reaches only what depends on it") {
    int spared = 0;
    for_each_sample([&](const Subject& subject) {
        const Sample& sample = subject.sample;
        const Tensors inputs = in_dtype(sample.inputs, DType::Float32);
        for (const std::size_t which : subject.floating) {
            if (which >= subject.limits.first_weight) break;
            const Shape& shape = inputs[which].shape();
            const Tensor place = reshape(arange(inputs[which].numel()) == inputs[which].numel() - 1, shape);
            const auto with = [&](double value) {
                return changed(inputs, [&](const Tensor& x) { return masked_fill(x, place, value); }, which);
            };
            const Tensor y = output_for(sample, in_dtype(inputs, DType::Float64));
            Tensor unaffected = isfinite(y);
            for (const double other : {-1e35, -1e4, -0.3, 0.6, 1e4, 1e35}) {
                const Tensor moved = output_for(sample, in_dtype(with(other), DType::Float64));
                if (moved.defined()) unaffected = logical_and(unaffected, abs(moved - y) <= abs(y) * 1e-13);
            }
            spared += any(unaffected).item<bool>() ? 1 : 0;
            const Tensor dy = where(unaffected, randn(y.shape()), 0);
            std::vector<Values> expected = results_for(sample, inputs, dy, false);
            expected[0] = where(unaffected, y, infinity).to_vector<double>();
            for (const double value : {-infinity, infinity, std::nan("")}) {
                for (const bool recorded : {false, true}) {
                    INFO(value << " in input " << which);
                    const std::vector<Values> actual = results_for(sample, with(value), dy, recorded);
                    for (std::size_t i = recorded ? 1 : 0; i < actual.size(); ++i) {
                        const Verdict verdict = agrees(actual[i], expected[i], {}, range_of(DType::Float32));
                        if (!verdict)
                            FAIL_CHECK("result " << i << (recorded ? " under two tapes: " : ": ") << verdict);
                    }
                }
            }
        }
    });
    CHECK(spared > 0);
}
