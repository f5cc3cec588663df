#include "onnx/export_cases.hpp"

#include <memory>
#include <set>

#include "char_lm/model.hpp"
#include "classify/model.hpp"
#include "segment/model.hpp"
#include "superres/model.hpp"
#include "tilegrad/framework/format.hpp"

namespace tilegrad::testing {
namespace {

/// It is tried on a batch of five.
ExportCase batch_case(std::string name, Function function, const Tensors& samples) {
    Tensors others = samples;
    Shape shape = samples[0].shape();
    shape[0] = 5;
    others[0] = is_floating(samples[0].dtype()) ? rand(shape) : randint(0, 256, shape);
    return {std::move(name), listed(std::move(function)), samples, others};
}

template <class Model>
ExportCase model_case(std::string name, Model model, const Tensor& sample) {
    const auto shared = std::make_shared<Model>(std::move(model));
    (*shared)(sample);  // Moves the running statistics off their first values.
    shared->eval();
    return batch_case(std::move(name), [shared](const Tensors& x) { return (*shared)(x[0]); }, {sample});
}

std::int64_t between(std::int64_t low, std::int64_t high) {
    return randint(low, high + 1, {}).item<std::int64_t>();
}
bool coin() { return between(0, 1) == 1; }
Ints several_between(std::int64_t count, std::int64_t low, std::int64_t high) {
    return randint(low, high + 1, {count}).to_vector<std::int64_t>();
}

template <class Options>
Options random_resizing(std::int64_t axes) {
    using enum Interpolation;
    constexpr Interpolation modes[] = {Nearest, Linear, Cubic, Area, NearestExact};
    constexpr double scales[] = {0.4, 0.5, 0.7, 0.75, 1, 1.05, 1.3, 1.5, 2, 3};
    Options options;
    options.mode = modes[between(0, std::is_same_v<Options, InterpolateOptions> ? 4 : 3)];
    if (coin()) {
        options.size = several_between(axes, 1, 30);
    } else {
        for (const std::int64_t i : several_between(axes, 0, 9)) options.scale_factor.push_back(scales[i]);
    }
    options.align_corners = (options.mode == Linear || options.mode == Cubic) && coin();
    return options;
}

ExportCase random_case() {
    const std::int64_t axes = between(0, 2) == 0 ? between(1, 3) : 2;
    Shape shape = several_between(axes, 5, 14);
    shape.insert(shape.begin(), 2);
    shape.insert(shape.begin(), 1);
    const auto call = [&](const char* name, auto function, const auto& options) {
        return batch_case(name, [=](const Tensors& x) { return function(x[0], options); }, {randn(shape)});
    };
    PoolOptions windows{.kernel = several_between(axes, 2, 3),
                        .stride = several_between(axes, 1, 3),
                        .padding = several_between(2 * axes, 0, 1),
                        .dilation = several_between(axes, 1, between(1, 2)),
                        .ceil_mode = coin()};
    switch (between(0, 7)) {
        case 0: return call("max_pool", max_pool, windows);
        case 1: windows.count_include_pad = coin(); return call("avg_pool", avg_pool, windows);
        case 2:
            return call("adaptive_pool", coin() ? adaptive_avg_pool : adaptive_max_pool,
                        several_between(axes, 1, 6));
        case 3:
            for (std::int64_t axis = 2; axis < 2 + axes; ++axis) shape[axis] *= 2;
            shape[1] = 8;
            return call("pixel_shuffle", coin() ? pixel_shuffle : pixel_unshuffle, 2);
        case 4:
        case 5: {
            auto options = random_resizing<paddle::InterpolateOptions>(axes);
            if (options.mode == Interpolation::Linear) options.align_mode = coin() ? 1 : 0;
            return call("paddle_interpolate", paddle::interpolate, options);
        }
        default: break;
    }
    auto options = random_resizing<InterpolateOptions>(axes);
    options.antialias = (options.mode == Interpolation::Linear || options.mode == Interpolation::Cubic) &&
                        !options.align_corners && coin();
    return call("interpolate", interpolate, options);
}

}  // namespace

MultiFunction listed(Function function) {
    return [one = std::move(function)](const Tensors& x) { return Tensors{one(x)}; };
}

bool is_never_exported(const std::string& op) {
    static const std::set<std::string> others = {
        "accumulate", "cholesky",         "digamma",         "eigh",
        "inv",        "lgamma",           "magnitude_power", "max_pool_winners",
        "qr",         "slogdet",          "solve",           "solve_triangular",
        "svd",        "zero_where_unused"};
    return op.ends_with("_backward") || others.contains(op);
}

std::vector<ExportCase> registry_export_cases() {
    std::vector<ExportCase> cases;
    for (const RegisteredOp& op : registered_ops()) {
        if (is_never_exported(op.name)) continue;
        int number = 0;
        for (Sample& sample : op.samples()) {
            for (Tensor& x : sample.inputs) x = x.defined() && is_floating(x.dtype()) ? x.to(DType::Float32) : x;
            cases.push_back({fmt::format("{}.{}", op.name, number++),
                             listed(sample.function),
                             sample.inputs,
                             sample.inputs,
                             {.dynamic_batch = false},
                             true});
        }
    }
    return cases;
}

std::vector<ExportCase> model_export_cases() {
    const Tensor token = randn({1, 1, 4}).set_requires_grad();
    const auto with_token = [token](const Tensors& x) {
        const std::int64_t batch = x[0].size(0);
        Tensor y = concat({broadcast_to(token, {batch, 1, 4}), x[0], ones({batch, 2, 4})}, 1);
        y += reshape(reshape(y, {batch * 6, 4}) / batch, {batch, 6, 4}) * x[1];
        return gather(flatten(y, 1), 1, unsqueeze(arange(batch), 1)) + slice(y, 0, batch - 1, batch).detach()[0][0];
    };
    return {model_case("superres", examples::SuperResolution(), rand({1, 3, 12, 10})),
            model_case("classify", examples::Cnn(), rand({2, 1, 28, 28})),
            model_case("segment", examples::UNet(), rand({2, 1, 16, 12})),
            model_case("char_lm", examples::CharTransformer({.context = 8, .width = 16, .layers = 2}),
                       randint(0, 256, {1, 7})),
            batch_case("batch_arithmetic", with_token, {randn({2, 3, 4}), randn({4})})};
}

std::vector<ExportCase> random_export_cases(int count) {
    std::vector<ExportCase> cases;
    for (int i = 0; i < count; ++i) {
        cases.push_back(random_case());
        cases.back().name += fmt::format(".random{}", i);
        cases.back().may_be_refused = true;
    }
    return cases;
}

bool is_expected_refusal(const ExportCase& exported, const std::string& message) {
    return exported.may_be_refused && (message.find("training mode") != std::string::npos ||
                                       message.find("ONNX's Resize") != std::string::npos);
}

}  // namespace tilegrad::testing
