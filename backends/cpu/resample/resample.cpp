// Resample calls: one pass per axis, several of which may share a launch.
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/backends/cpu/resample/fused_passes.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

/// Passes share a launch while one output reads at most this many inputs, which fit the smallest tile.
constexpr std::int64_t max_fused_window = 1024;
/// The workspace for transposed lines stays in the first cache.
constexpr std::size_t max_workspace = 20 << 10;

/// A larger output would leave the last cache before the next op has read it.
std::size_t most_cached_output() {
    static const long cache_bytes = [] {
#if defined(_SC_LEVEL3_CACHE_SIZE)
        if (const long bytes = sysconf(_SC_LEVEL3_CACHE_SIZE); bytes > 0) return bytes;
#endif
        return 32L << 20;
    }();
    // Some processors report the sum of caches that no one core can use.
    return std::min(cache_bytes, 64L << 20) / 2;
}

bool is_resized(std::span<const AxisTable> passes, int axis) {
    return std::ranges::any_of(passes, [&](const AxisTable& pass) { return pass.axis == axis; });
}

/// Whether the passes can read `x` where it lies at full speed: its elements come in runs.
bool has_contiguous_runs(const Tensor& x, std::span<const AxisTable> passes) {
    const int last = x.rank() - 1;
    const std::int64_t length = x.shape()[last];
    if (length > 1 && x.strides()[last] != 1) return false;
    return is_resized(passes, last) || length >= 16 || x.strides()[last - 1] == length;
}

/// How blocks are best cut: pieces long enough that halos are a small share, and that vectors are full.
SmallVector<Axis> space_of(const Shape& shape, std::span<const AxisTable> passes) {
    SmallVector<Axis> space(shape.size());
    const int last = static_cast<int>(shape.size()) - 1;
    std::int64_t inner = 1;
    for (int axis = last; axis >= 0; --axis) {
        std::int64_t grain = 1;
        if (is_resized(passes, axis)) {
            grain = std::max<std::int64_t>(4096 / inner, 8);
        } else if (axis == last) {
            grain = 64;
        } else if (is_resized(passes, axis + 1) && passes.size() == 1 && inner < 16 * shape[axis + 1]) {
            grain = 32;  // Narrow lines run side by side, and only this axis has more of them.
        }
        space[axis] = {.length = shape[axis], .grain = std::min(grain, shape[axis])};
        inner *= shape[axis];
    }
    return space;
}

/// The time that the passes take for each output, in copies of one float.
double cost_of(Shape shape, std::span<const AxisTable> passes) {
    auto cost = static_cast<double>(volume(shape));
    for (const auto& [axis, table] : passes) {
        shape[axis] = 1;
        const double line_cost =
            static_cast<double>(table->outputs()) + 0.5 * static_cast<double>(table->tap_count());
        cost += static_cast<double>(volume(shape)) * line_cost;
        shape[axis] = table->outputs();
    }
    return cost / static_cast<double>(volume(shape));
}

void launch_passes(std::string_view name, const Tensor& x, const Tensor& y, std::span<const AxisTable> passes,
                   DType dtype, ByteRounding rounding) {
    const DeviceOptions& device = current_device().options();
    const AxisTable& innermost = *std::ranges::max_element(passes, {}, &AxisTable::axis);
    const std::int64_t width = y.strides()[innermost.axis];
    const FusedPasses kernel{
        .passes = {passes.begin(), passes.end()},
        .lane_axis = innermost.axis,
        .lane_table = lane_table_of(*innermost.table, width, static_cast<std::int64_t>(size_of(dtype))),
        .dtype = dtype,
        .stages_source = x.dtype() != dtype || !has_contiguous_runs(x, passes),
        .stages_target = y.dtype() != dtype,
        .streams = !device.isolated && y.numel() * size_of(y.dtype()) > most_cached_output(),
        .rounding = rounding,
        .workspace_bytes = std::min(max_workspace, device.tile_memory / 3 / 64 * 64)};
    Box box;
    for (int axis = 0; axis < x.rank(); ++axis) box.push_back(Reach::along(axis));
    for (const auto& [axis, table] : passes) box[axis] = Reach::by_table(axis, *table);
    launch({.name = name,
            .space = space_of(y.shape(), passes),
            .operands = {reads(x, box), writes(y)},
            .cost = cost_of(x.shape(), passes),
            .scratch = [&kernel](const Shape& block) { return kernel.scratch_bytes(block); }},
           kernel);
}

/// Views of `x` and `y` with the axes in the order of `y` in memory, and as few of them as can be. It renumbers
/// the tables' axes to match.
std::pair<Tensor, Tensor> simplified(const Tensor& x, const Tensor& y, std::vector<AxisTable>& tables) {
    Shape x_shape;
    Shape y_shape;
    Ints x_strides;
    Ints renumbered(x.shape().size());
    Ints order(x.shape().size());
    std::iota(order.begin(), order.end(), 0);
    if (y.layout() == Layout::ChannelsLast) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    bool after_plain_axis = false;
    for (const std::int64_t axis : order) {
        const bool plain = !is_resized(tables, static_cast<int>(axis));
        const std::int64_t length = x.shape()[axis];
        if (plain && length == 1) continue;
        if (plain && after_plain_axis && x_strides.back() == length * x.strides()[axis]) {
            x_shape.back() *= length;
            y_shape.back() *= length;
            x_strides.back() = x.strides()[axis];
            continue;
        }
        renumbered[axis] = std::ssize(x_shape);
        x_shape.push_back(length);
        y_shape.push_back(y.shape()[axis]);
        x_strides.push_back(x.strides()[axis]);
        after_plain_axis = plain;
    }
    for (AxisTable& table : tables) table.axis = static_cast<int>(renumbered[table.axis]);
    return {strided_view(x, x_shape, x_strides), strided_view(y, y_shape, dense_strides(y_shape))};
}

std::int64_t final_length(const TapTable& table) {
    return table.next() ? final_length(*table.next()) : table.outputs();
}

/// Puts the axes that shrink first and those that grow last, with the dear inner ones where the data is smallest.
void sort_for_speed(std::vector<AxisTable>& tables) {
    std::ranges::sort(tables, {}, [](const AxisTable& pass) {
        const bool shrinks = final_length(*pass.table) < pass.table->inputs();
        return std::pair(!shrinks, shrinks ? pass.axis : -pass.axis);
    });
}

/// How many of `passes`, from the first, share a launch.
std::size_t fusable_count(std::span<const AxisTable> passes, bool round_each_axis) {
    std::int64_t window = passes[0].table->longest_reach(1);
    std::size_t count = 1;
    for (; count < passes.size() && !round_each_axis; ++count) {
        window *= passes[count].table->longest_reach(1);
        if (window > max_fused_window || is_resized(passes.first(count), passes[count].axis)) break;
    }
    return count;
}

}  // namespace

void run_on_tiles(const Call& call, const primitive::Resample& resample) {
    const std::string_view name = call.name;
    const Tensor& x = call.input();
    const Tensor& y = call.output();
    std::vector<AxisTable> tables = resample.tables;
    std::erase_if(tables, [](const AxisTable& pass) { return pass.table->is_identity(); });
    if (tables.empty()) return copy(name, x, y);
    auto [source, result] = simplified(x, y, tables);

    const bool only_moves =
        std::ranges::all_of(tables, [](const AxisTable& pass) { return pass.table->only_moves(); });
    const DType dtype = only_moves ? x.dtype() : summing_dtype(x.dtype());
    const bool round_each_axis = resample.bytes.after_each_axis && !only_moves;
    if (round_each_axis) {
        std::ranges::sort(tables, std::greater(), &AxisTable::axis);
    } else {
        sort_for_speed(tables);
    }
    for (std::size_t i = 0; i < tables.size(); ++i) {
        if (const auto& next = tables[i].table->next()) {
            tables.insert(tables.begin() + static_cast<std::ptrdiff_t>(i) + 1, {tables[i].axis, next});
        }
    }

    for (std::span<const AxisTable> left = tables; !left.empty();) {
        const auto passes = left.first(fusable_count(left, round_each_axis));
        left = left.subspan(passes.size());
        Shape shape = source.shape();
        for (const auto& [axis, table] : passes) shape[axis] = table->outputs();
        const bool rounds = round_each_axis && !passes.back().table->next();
        Tensor target = left.empty() ? result : new_tensor(name, shape, rounds ? x.dtype() : dtype);
        launch_passes(name, source, target, passes, dtype, resample.bytes.rounding);
        source = std::move(target);
    }
}

}  // namespace tilegrad::detail
