// Lines calls.
#include "tilegrad/backends/gpu/layouts.hpp"
#include "tilegrad/backends/gpu/primitives.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail::gpu {
namespace {

using LineKind = primitive::Lines::Kind;

constexpr int sorted_run_bits = 6;

/// A kernel of lines.cl, and what it calls its operands.
struct LineKernel {
    std::string_view name;
    SmallVector<std::string_view, 4> inputs;
    SmallVector<std::string_view, 2> outputs;
};

LineKernel line_kernel(LineKind kind) {
    switch (kind) {
        case LineKind::Softmax: return {"softmax", {"x"}, {"y"}};
        case LineKind::SoftmaxGradient: return {"softmax_gradient", {"y", "dy"}, {"dx"}};
        case LineKind::LogSoftmax: return {"log_softmax", {"x"}, {"y"}};
        case LineKind::LogSoftmaxGradient: return {"log_softmax_gradient", {"y", "dy"}, {"dx"}};
        case LineKind::LayerNorm: return {"layer_norm", {"x", "weight", "bias"}, {"y"}};
        case LineKind::LayerNormGradient:
            return {"layer_norm_gradient", {"x", "weight", "dy"}, {"dx", "weight_terms"}};
        case LineKind::CrossEntropy:
            return {"cross_entropy", {"x", "labels", "weight"}, {"losses", "label_weights"}};
        default: return {"cross_entropy_gradient", {"x", "labels", "weight", "dy"}, {"dx"}};
    }
}

Lanes lanes_of(const Tensor& x) { return {x.size(0), x.size(1), x.size(2)}; }

void run_on_whole_lines(const Task& task, const Call& call, const primitive::Lines& lines) {
    const LineKernel kernel = line_kernel(lines.kind);
    Launch launch(task, "lines", kernel.name, call.input().dtype());
    for (std::size_t i = 0; i < call.inputs.size(); ++i) launch.reads(kernel.inputs[i], call.input(i));
    for (std::size_t i = 0; i < call.outputs.size(); ++i) launch.writes(kernel.outputs[i], call.output(i));
    if (kernel.name.starts_with("cross_entropy")) {
        launch.may_report(Fault::Kind::Label)
            .integer("ignore_index", lines.ignore_index)
            .number("smoothing", lines.label_smoothing)
            .define("IS_SMOOTHED", lines.label_smoothing != 0 ? 1 : 0)
            .index("dy_step", call.inputs.back()->defined() && call.inputs.back()->numel() > 1 ? 1 : 0);
    } else if (kernel.name.starts_with("layer_norm")) {
        launch.index("centered", lines.centered ? 1 : 0)
            .number("eps", lines.eps, task.gpu.has_float64() ? DType::Float64 : DType::Float32);
    } else {
        launch.index("zero_if_masked", lines.zero_if_masked ? 1 : 0);
    }
    lanes_of(call.input()).run(launch);
}

void find_extremes(const Task& task, const Call& call, bool largest) {
    const Tensor& x = call.input();
    lanes_of(x).run(Launch(task, "scans", "extreme", x.dtype())
                        .reads("x", x)
                        .writes("extremes", call.output(0))
                        .writes("positions", call.output(1))
                        .index("largest", largest ? 1 : 0));
}

void sort_positions(const Task& task, const Call& call, bool descending) {
    const Tensor& y = call.output();
    if (y.numel() == 0) return;
    const std::int64_t length = call.input().size(1);
    const Tensor positions = sort_lines(task, call.input(), descending).positions;
    copy(task.op, strided_view(positions, y.shape(), {y.size(2) * length, 1, length}), y);
}

}  // namespace

SortedLines sort_lines(const Task& task, const Tensor& x, bool descending) {
    const std::int64_t length = x.size(1);
    const auto new_lines = [&] {
        const Shape shape{x.numel() / length, length};
        return SortedLines{new_tensor(task.op, shape, DType::Int64), new_tensor(task.op, shape, DType::Int64)};
    };
    SortedLines sorted = new_lines();
    Launch(task, "scans", "sort_runs", x.dtype())
        .reads("x", x)
        .writes("keys", sorted.keys)
        .writes("positions", sorted.positions)
        .define("RUN", 1 << sorted_run_bits)
        .indices("x_steps", x.strides())
        .divisor("line_length", length)
        .divisor("inner", x.size(2))
        .index("descending", descending ? 1 : 0)
        .run_for(x.numel());
    for (int bits = sorted_run_bits; (std::int64_t{1} << bits) < length; ++bits) {
        SortedLines merged = new_lines();
        Launch(task, "scans", "merge_runs", DType::Int64)
            .reads("earlier_keys", sorted.keys)
            .reads("earlier_positions", sorted.positions)
            .writes("keys", merged.keys)
            .writes("positions", merged.positions)
            .divisor("line_length", length)
            .index("run_bits", bits)
            .run_for(x.numel());
        sorted = std::move(merged);
    }
    return sorted;
}

void run_on_gpu(const Task& task, const Call& call, const primitive::Lines& lines) {
    const Tensor& x = call.input();
    if (x.numel() == 0) return;
    switch (lines.kind) {
        case LineKind::Extreme: return find_extremes(task, call, lines.largest);
        case LineKind::Sort: return sort_positions(task, call, lines.largest);
        case LineKind::CumulativeSum:
            return lanes_of(x).run(
                Launch(task, "scans", "cumulative_sum", x.dtype()).reads("x", x).writes("y", call.output()));
        case LineKind::CumulativeProduct:
        case LineKind::Recurrence:
        case LineKind::CumulativeLogSumExp:
            return Launch(task, "scans", "scan", x.dtype())
                .reads("x", x)
                .reads("factors", call.inputs.size() > 1 ? call.input(1) : Tensor())
                .writes("y", call.output())
                .define("MULTIPLIES", lines.kind == LineKind::CumulativeProduct ? 1 : 0)
                .index("line_length", x.size(1))
                .divisor("inner", x.size(2))
                .run_for(x.size(0) * x.size(2));
        case LineKind::Search:
            return Launch(task, "scans", "search", x.dtype())
                .reads("sorted", x)
                .reads("sought", call.input(1))
                .index("above", lines.largest ? 1 : 0)
                .writes("positions", call.output())
                .index("line_length", x.size(1))
                .divisor("draws", call.output().size(1))
                .run_for(call.output().numel());
        default: return run_on_whole_lines(task, call, lines);
    }
}

}  // namespace tilegrad::detail::gpu
