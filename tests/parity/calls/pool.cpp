#include "tilegrad/ops/pool/pool.hpp"

#include "parity/calls.hpp"
#include "tilegrad/ops/depth_space/depth_space.hpp"

namespace tilegrad::parity {
namespace {

PoolOptions windows(const Json& o) {
    PoolOptions options{.kernel = option<Ints>(o, "kernel"),
                        .stride = option<Ints>(o, "stride"),
                        .padding = option<Ints>(o, "padding"),
                        .dilation = option<Ints>(o, "dilation"),
                        .auto_pad = choice<AutoPad>(o, "auto_pad",
                                                    {{"NOTSET", AutoPad::NotSet},
                                                     {"VALID", AutoPad::Valid},
                                                     {"SAME_UPPER", AutoPad::SameUpper},
                                                     {"SAME_LOWER", AutoPad::SameLower}}),
                        .ceil_mode = option<bool>(o, "ceil_mode"),
                        .count_include_pad = option<bool>(o, "count_include_pad")};
    if (const int divisor = option<int>(o, "divisor_override")) options.divisor_override = divisor;
    return options;
}

IndexNumbering numbering(const Json& o) {
    using enum IndexNumbering;
    return choice<IndexNumbering>(o, "numbering",
                                  {{"PyTorch", PyTorch}, {"Onnx", Onnx}, {"OnnxColumnMajor", OnnxColumnMajor}});
}

BlockOrder order(const Json& o) {
    return choice<BlockOrder>(o, "order", {{"DCR", BlockOrder::DCR}, {"CRD", BlockOrder::CRD}});
}

Tensors both(const PooledMaxima& maxima) { return {maxima.values, maxima.indices}; }
Ints size(const Json& o) { return option<Ints>(o, "size"); }

const Calls pools = {
    {"max_pool", [](const Tensors& x, const Json& o) { return max_pool(x[0], windows(o)); }},
    {"avg_pool", [](const Tensors& x, const Json& o) { return avg_pool(x[0], windows(o)); }},
    {"lp_pool", [](const Tensors& x, const Json& o) { return lp_pool(x[0], o.at("p"), windows(o)); }},
    {"adaptive_avg_pool", [](const Tensors& x, const Json& o) { return adaptive_avg_pool(x[0], size(o)); }},
    {"adaptive_max_pool", [](const Tensors& x, const Json& o) { return adaptive_max_pool(x[0], size(o)); }},
    {"global_avg_pool", [](const Tensors& x, const Json&) { return global_avg_pool(x[0]); }},
    {"global_max_pool", [](const Tensors& x, const Json&) { return global_max_pool(x[0]); }},
    {"global_lp_pool", [](const Tensors& x, const Json& o) { return global_lp_pool(x[0], o.at("p")); }},
    {"max_pool_with_indices",
     [](const Tensors& x, const Json& o) { return both(max_pool_with_indices(x[0], windows(o), numbering(o))); }},
    {"adaptive_max_pool_with_indices",
     [](const Tensors& x, const Json& o) { return both(adaptive_max_pool_with_indices(x[0], size(o))); }},
    {"max_unpool",
     [](const Tensors& x, const Json& o) { return max_unpool(x[0], x[1], windows(o), size(o), numbering(o)); }},
};

const Calls blocks = {
    {"depth_to_space",
     [](const Tensors& x, const Json& o) { return depth_to_space(x[0], o.at("block"), order(o)); }},
    {"space_to_depth",
     [](const Tensors& x, const Json& o) { return space_to_depth(x[0], o.at("block"), order(o)); }},
    {"pixel_shuffle", [](const Tensors& x, const Json& o) { return pixel_shuffle(x[0], o.at("block")); }},
    {"pixel_unshuffle", [](const Tensors& x, const Json& o) { return pixel_unshuffle(x[0], o.at("block")); }},
};

}  // namespace
}  // namespace tilegrad::parity
