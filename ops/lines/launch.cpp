#include "tilegrad/ops/lines/launch.hpp"

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/device/launch.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::int64_t widest_vector = 64;
constexpr std::int64_t most_lanes = widest_vector / sizeof(float);
/// Below this length, adding up the lanes of each line takes longer than turning the lines sideways.
constexpr std::int64_t long_line = 32;

bool runs_across(std::int64_t length, bool is_innermost) { return !is_innermost || length < long_line; }

std::int64_t buffer_bytes(std::int64_t length, DType dtype, bool across) {
    return across ? length * widest_vector : round_up(length * size_of(dtype), widest_vector);
}

}  // namespace

bool lines_fit(const Tensor& x, int axis) {
    // What the hungriest kernel needs.
    constexpr std::int64_t buffers = 3;
    constexpr std::int64_t operands = 5;
    constexpr std::int64_t padding = 1024;
    // Without isolation a tile is only a cache, and a line may spill. Positions must stay exact in float32.
    constexpr std::size_t host_limit = std::size_t{16} << 20U;

    bool is_innermost = true;
    const Ints order = memory_order(x.shape(), x.strides());
    for (auto inner = order.rbegin(); *inner != axis; ++inner) is_innermost &= x.shape()[*inner] <= 1;
    const std::int64_t length = x.shape()[axis];
    const DType dtype = compute_dtype(floating_dtype(x.dtype()));
    const std::size_t bytes = buffers * buffer_bytes(length, dtype, runs_across(length, is_innermost)) +
                              operands * length * size_of(dtype) + padding;
    const DeviceOptions& device = current_device().options();
    return bytes <= (device.isolated ? device.tile_memory : host_limit);
}

void launch_lines(std::string_view name, LineKernel LineKernels::* which, LineSettings settings,
                  std::initializer_list<Tensor> inputs, std::initializer_list<Tensor> outputs) {
    const Shape& shape = inputs.begin()->shape();
    const DType dtype = inputs.begin()->dtype();
    if (shape[1] == 0) return;
    const LineKernel& kernel = kernels<LineKernels>().*which;
    settings.across = runs_across(shape[1], shape[2] == 1);

    const auto box = [](const Tensor& x) -> Box {
        if (!x.defined()) return {};
        const auto reach = [&](int axis) { return x.shape()[axis] == 1 ? Reach::all() : Reach::along(axis); };
        return {reach(0), Reach::all(), reach(2)};
    };
    const std::size_t scratch = kernel.buffers * buffer_bytes(shape[1], dtype, settings.across);
    Work work{.name = name,
              .space = {{.length = shape[0], .grain = settings.across && shape[2] == 1 ? most_lanes : 1},
                        Axis::whole(shape[1]),
                        {.length = shape[2], .grain = most_lanes}},
              .cost = kernel.cost,
              .scratch = [scratch](const Shape& /*block*/) { return scratch; }};
    work.operands.reserve(inputs.size() + outputs.size());
    for (const Tensor& input : inputs) work.operands.push_back(reads(input, box(input)));
    for (const Tensor& output : outputs) work.operands.push_back(writes(output, box(output)));
    launch(work, [run = dtype == DType::Float64 ? kernel.float64 : kernel.float32, settings](const Block& block) {
        run(block, settings);
    });
}

Tensor per_position(const Tensor& values, DType dtype) {
    if (!values.defined()) return {};
    return strided_view(converted(values, dtype, Layout::ChannelsFirst), {1, values.numel(), 1}, {0, 1, 0});
}

}  // namespace tilegrad::detail
