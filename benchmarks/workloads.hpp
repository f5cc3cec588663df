// The calls of workloads.json, which names them as torch.nn.functional does.
#pragma once

#include <nlohmann/json.hpp>

#include "tilegrad/tilegrad.hpp"

namespace benchmarks {
namespace tg = tilegrad;
using Json = nlohmann::json;

using Op = std::function<tg::Tensor(const tg::Tensor&)>;

/// An argument that may be a number, a list or missing.
template <class T>
tg::SmallVector<T> list(const Json& args, const char* name) {
    tg::SmallVector<T> values;
    for (const Json& value : args.value(name, Json::array())) values.push_back(value.get<T>());
    return values;
}

inline Op interpolation(const Json& args) {
    using enum tg::Interpolation;
    const std::map<std::string, tg::Interpolation> modes = {{"nearest", Nearest},  {"nearest-exact", NearestExact},
                                                            {"linear", Linear},    {"bilinear", Linear},
                                                            {"trilinear", Linear}, {"bicubic", Cubic},
                                                            {"lanczos", Lanczos},  {"area", Area}};
    const tg::InterpolateOptions options{.size = list<std::int64_t>(args, "size"),
                                         .scale_factor = list<double>(args, "scale_factor"),
                                         .mode = modes.at(args.value("mode", "nearest")),
                                         .align_corners = args.value("align_corners", false),
                                         .antialias = args.value("antialias", false)};
    return [=](const tg::Tensor& x) { return tg::interpolate(x, options); };
}

/// Our call for a function of torch.nn.functional and its arguments.
inline Op op_of(const std::string& function, const Json& args) {
    const auto with = [](auto op, const auto& options) -> Op {
        return [=](const tg::Tensor& x) { return op(x, options); };
    };
    if (function == "interpolate") return interpolation(args);
    if (function == "pixel_shuffle") return with(tg::pixel_shuffle, args.at("upscale_factor").get<int>());
    if (function == "pixel_unshuffle") return with(tg::pixel_unshuffle, args.at("downscale_factor").get<int>());
    if (function.starts_with("adaptive_avg_pool"))
        return with(tg::adaptive_avg_pool, list<std::int64_t>(args, "output_size"));
    if (function.starts_with("adaptive_max_pool"))
        return with(tg::adaptive_max_pool, list<std::int64_t>(args, "output_size"));

    tg::PoolOptions options{.kernel = list<std::int64_t>(args, "kernel_size"),
                            .stride = list<std::int64_t>(args, "stride"),
                            .padding = list<std::int64_t>(args, "padding"),
                            .dilation = list<std::int64_t>(args, "dilation"),
                            .ceil_mode = args.value("ceil_mode", false)};
    if (function.starts_with("max_pool")) return with(tg::max_pool, options);
    options.count_include_pad = args.value("count_include_pad", true);
    if (function.starts_with("avg_pool")) return with(tg::avg_pool, options);
    throw std::invalid_argument("no benchmark knows the function " + function);
}

}  // namespace benchmarks
