// Resample calls. Neighbouring axes share a pass where that takes less time than writing what lies between them.
#include <algorithm>
#include <numeric>

#include "tilegrad/backends/gpu/layouts.hpp"
#include "tilegrad/backends/gpu/primitives.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/record/trace.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail::gpu {
namespace {

/// The starts and indices of `table`, and its weights in `dtype`. They are made once, and so stay on the GPU.
std::array<Tensor, 2> tensors_of(const TapTable& table, DType dtype) {
    const std::scoped_lock lock(gpu_mutex());
    const Trace::Pause outlives_any_trace;
    auto& [taps, weights] = table.gpu_tensors;
    const std::int64_t count = table.tap_count();
    if (!taps.defined()) {
        const Tensor made = new_tensor("resize", {table.outputs() + 1 + count}, DType::Int32);
        auto* values = reinterpret_cast<std::int32_t*>(host_data(made, true));
        std::copy_n(table.rows().indices, count, std::copy_n(table.rows().starts, table.outputs() + 1, values));
        taps = made;
    }
    if (!weights.defined() || weights.dtype() != dtype) {
        const Tensor made = new_tensor("resize", {count}, dtype);
        const auto write = [&]<class T>(T* values) {
            for (std::int64_t tap = 0; tap < count; ++tap) values[tap] = static_cast<T>(table.weight(tap));
        };
        std::byte* data = host_data(made, true);
        dtype == DType::Float64 ? write(reinterpret_cast<double*>(data)) : write(reinterpret_cast<float*>(data));
        weights = made;
    }
    return table.gpu_tensors;
}

/// Tables of neighbouring axes, from the outermost.
using Pass = std::vector<AxisTable>;

/// In taps, for an input of one element.
double cost_of(const Pass& pass) {
    constexpr double per_element_moved = 3;
    double outputs = 1;
    double taps = 1;
    for (const auto& [axis, table] : pass) {
        outputs *= static_cast<double>(table->outputs()) / static_cast<double>(table->inputs());
        taps *= static_cast<double>(table->tap_count()) / static_cast<double>(table->inputs());
    }
    return taps + per_element_moved * (1 + outputs);
}

bool shrinks(const TapTable& table) { return table.outputs() < table.inputs(); }

std::vector<Pass> passes_for(std::vector<AxisTable> tables, bool rounds_each_axis) {
    std::ranges::sort(tables, {}, &AxisTable::axis);
    const bool is_chained = std::ranges::any_of(tables, [](const AxisTable& own) { return !!own.table->next(); });
    const bool are_neighbours = tables.back().axis - tables.front().axis + 1 == std::ssize(tables);
    const bool may_share = !rounds_each_axis && !is_chained && are_neighbours && tables.size() <= 3;
    const Pass together = tables;
    if (rounds_each_axis) {
        std::ranges::reverse(tables);
    } else {
        std::ranges::stable_partition(tables, [](const AxisTable& own) { return shrinks(*own.table); });
    }
    std::vector<Pass> apart;
    double cost = 0;
    double size = 1;
    for (const auto& [axis, first] : tables) {
        for (auto table = first; table != nullptr; table = table->next()) {
            cost += size * cost_of(apart.emplace_back(Pass{{axis, table}}));
            size *= static_cast<double>(table->outputs()) / static_cast<double>(table->inputs());
        }
    }
    return may_share && cost_of(together) <= cost ? std::vector<Pass>{together} : apart;
}

void run_pass(const Task& task, const Pass& pass, const Tensor& source, const Tensor& target, bool only_moves,
              ByteRounding rounding) {
    constexpr std::string_view table_names[] = {"table0", "table1", "table2"};
    constexpr std::string_view weight_names[] = {"weights0", "weights1", "weights2"};
    const DType sums = summing_dtype(source.dtype());
    const Tensor from = only_moves ? as_bits(source) : source;
    Launch launch(task, "resample", only_moves ? "move" : "weigh", only_moves ? from.dtype() : sums);
    launch.reads("source", from).writes("target", only_moves ? as_bits(target) : target);

    const auto volume = [&](std::int64_t first, std::int64_t end) {
        return element_count(task.op, {target.shape().begin() + first, target.shape().begin() + end});
    };
    Shape shape{volume(0, pass.front().axis), 1, 1, 1, volume(pass.back().axis + 1, target.rank())};
    Ints inputs(3, 1);
    Ints first_taps(3, 0);
    for (std::size_t i = 3 - pass.size(); const auto& [axis, table] : pass) {
        const auto [taps, weights] = tensors_of(*table, sums);
        launch.reads(table_names[i], taps);
        if (!only_moves) launch.reads(weight_names[i], weights);
        inputs[i] = table->inputs();
        first_taps[i] = table->outputs() + 1;
        shape[++i] = table->outputs();
    }
    launch.indices("first_taps", first_taps).index("source_rows", inputs[1]).index("source_columns", inputs[2]);
    if (!only_moves && target.dtype() == DType::UInt8) {
        launch.define("MAKES_BYTES", 1).index("to_even", rounding.to_even ? 1 : 0);
        launch.number("rounding_bias", rounding.bias);
    }
    run_on_pixels(launch, shape, source.numel() / shape[0], starts_pack(source) && starts_pack(target));
}

}  // namespace

void run_on_gpu(const Task& task, const Call& call, const primitive::Resample& resample) {
    const Tensor& x = call.input();
    const Tensor& y = call.output();
    std::vector<AxisTable> tables = resample.tables;
    std::erase_if(tables, [](const AxisTable& own) { return own.table->is_identity(); });
    if (tables.empty()) return copy(task.op, x, y);
    if (x.numel() == 0) return fill(task.op, 0, y);

    // From here on, the axes are numbered as they lie in memory.
    Ints order(x.shape().size());
    std::iota(order.begin(), order.end(), 0);
    if (y.layout() == Layout::ChannelsLast) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    for (AxisTable& own : tables) own.axis = static_cast<int>(std::ranges::find(order, own.axis) - order.begin());
    Tensor source = converted(permuted_view(x, order), x.dtype(), Layout::ChannelsFirst);

    const bool only_moves =
        std::ranges::all_of(tables, [](const AxisTable& own) { return own.table->only_moves(); });
    const bool rounds_each_axis = resample.bytes.after_each_axis && !only_moves;
    const std::vector<Pass> passes = passes_for(tables, rounds_each_axis);
    for (const Pass& pass : passes) {
        Shape shape = source.shape();
        for (const auto& [axis, table] : pass) shape[axis] = table->outputs();
        const bool keeps_dtype = only_moves || (rounds_each_axis && !pass.back().table->next());
        Tensor target = &pass == &passes.back()
                            ? permuted_view(y, order)
                            : new_tensor(task.op, shape, keeps_dtype ? x.dtype() : summing_dtype(x.dtype()));
        run_pass(task, pass, source, target, only_moves, resample.bytes.rounding);
        source = std::move(target);
    }
}

}  // namespace tilegrad::detail::gpu
