// Lines calls.

#include "tilegrad/backends/cpu/lines/kernels.hpp"
#include "tilegrad/backends/cpu/lines/scans.hpp"
#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

using LineKind = primitive::Lines::Kind;

constexpr std::int64_t widest_vector = 64;
constexpr std::int64_t most_lanes = widest_vector / sizeof(float);
/// Below this length, adding up the lanes of each line takes longer than turning the lines sideways.
constexpr std::int64_t long_line = 32;

bool runs_across(std::int64_t length, bool is_innermost) { return !is_innermost || length < long_line; }

std::int64_t buffer_bytes(std::int64_t length, DType dtype, bool across) {
    return across ? length * widest_vector : round_up(length * size_of(dtype), widest_vector);
}

/// The kernel that holds whole lines for `kind`, or null.
const LineKernel* line_kernel(LineKind kind) {
    const LineKernels& table = kernels<LineKernels>();
    switch (kind) {
        case LineKind::Softmax: return &table.softmax;
        case LineKind::SoftmaxGradient: return &table.softmax_backward;
        case LineKind::LogSoftmax: return &table.log_softmax;
        case LineKind::LogSoftmaxGradient: return &table.log_softmax_backward;
        case LineKind::LayerNorm: return &table.layer_norm;
        case LineKind::LayerNormGradient: return &table.layer_norm_backward;
        case LineKind::CrossEntropy: return &table.cross_entropy;
        case LineKind::CrossEntropyGradient: return &table.cross_entropy_backward;
        default: return nullptr;
    }
}

void launch_whole_lines(const Call& call, const primitive::Lines& lines, const LineKernel& kernel) {
    const Shape& shape = call.input().shape();
    const DType dtype = call.input().dtype();
    if (shape[1] == 0) return;
    const LineSettings settings{lines, runs_across(shape[1], shape[2] == 1)};
    const auto box = [](const Tensor& x) -> Box {
        if (!x.defined()) return {};
        const auto reach = [&](int axis) { return x.shape()[axis] == 1 ? Reach::all() : Reach::along(axis); };
        return {reach(0), Reach::all(), reach(2)};
    };
    const std::size_t scratch = kernel.buffers * buffer_bytes(shape[1], dtype, settings.across);
    Work work{.name = call.name,
              .space = {{.length = shape[0], .grain = settings.across && shape[2] == 1 ? most_lanes : 1},
                        Axis::whole(shape[1]),
                        {.length = shape[2], .grain = most_lanes}},
              .cost = kernel.cost,
              .scratch = [scratch](const Shape& /*block*/) { return scratch; }};
    work.operands.reserve(call.inputs.size() + call.outputs.size());
    for (const Tensor* input : call.inputs) work.operands.push_back(reads(*input, box(*input)));
    for (const Tensor* output : call.outputs) work.operands.push_back(writes(*output, box(*output)));
    const auto run = dtype == DType::Float64 ? kernel.float64 : kernel.float32;
    launch_with(KernelPromise::InPlace, work, [run, settings](const Block& block) { run(block, settings); });
}

}  // namespace

bool fits_tiles(const Call& call, const primitive::Lines& lines) {
    if (line_kernel(lines.kind) == nullptr) return true;
    // What the hungriest kernel needs.
    constexpr std::int64_t buffers = 3;
    constexpr std::int64_t operands = 5;
    constexpr std::int64_t padding = 1024;
    // Without isolation a tile is only a cache, and a line may spill. Positions must stay exact in float32.
    constexpr std::size_t host_limit = std::size_t{16} << 20U;

    const std::int64_t length = call.input().size(1);
    const DType dtype = compute_dtype(floating_dtype(call.input().dtype()));
    const std::size_t bytes =
        buffers * buffer_bytes(length, dtype, runs_across(length, call.input().size(2) == 1)) +
        operands * length * size_of(dtype) + padding;
    const DeviceOptions& device = current_device().options();
    return bytes <= (device.isolated ? device.tile_memory : host_limit);
}

void run_on_tiles(const Call& call, const primitive::Lines& lines) {
    switch (lines.kind) {
        case LineKind::Extreme: return find_extremes(call, lines.largest);
        case LineKind::Sort: return sort_positions(call, lines.largest);
        case LineKind::CumulativeSum:
        case LineKind::CumulativeProduct:
        case LineKind::Recurrence:
        case LineKind::CumulativeLogSumExp: return scan_lines(call, lines.kind);
        case LineKind::Search: return search_lines(call, lines.largest);
        default: return launch_whole_lines(call, lines, *line_kernel(lines.kind));
    }
}

}  // namespace tilegrad::detail
