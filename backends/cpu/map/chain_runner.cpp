#include "tilegrad/backends/cpu/map/chain_runner.hpp"

#include <algorithm>

#include "tilegrad/backends/cpu/map/rows.hpp"
#include "tilegrad/framework/memory.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::int64_t piece_length = 1024;

/// For each value that never reaches memory, a slot of the scratch. A slot serves again after its last reader.
std::vector<std::size_t> assign_slots(const Chain& chain) {
    std::vector<std::size_t> last_reader(chain.values.size(), 0);
    for (std::size_t i = 0; i < chain.links.size(); ++i) {
        for (const int input : chain.links[i].inputs) last_reader[input] = i;
    }
    std::vector<std::size_t> slots(chain.values.size(), 0);
    std::vector<std::size_t> busy_until;
    for (std::size_t i = 0; i < chain.links.size(); ++i) {
        const int output = chain.links[i].output;
        if (chain.values[output].operand >= 0) continue;
        const auto free = std::ranges::find_if(busy_until, [&](std::size_t last) { return last < i; });
        const std::size_t slot = free - busy_until.begin();
        busy_until.resize(std::max(busy_until.size(), slot + 1));
        busy_until[slot] = std::max(last_reader[output], i);
        slots[output] = slot;
    }
    return slots;
}

/// Whether link `i` is a function of x, right after its gradient at x, and one kernel can give both.
bool follows_own_gradient(const Chain& chain, std::size_t i) {
    const Chain::Link& gradient = chain.links[i - 1];
    const Chain::Link& function = chain.links[i];
    return gradient.map.formula != nullptr && function.map.formula != nullptr &&
           gradient.map.formula->cpu_kernels().function == row_kernel(function.map) &&
           gradient.map.compute == DType::Float32 && chain.values[function.output].dtype == DType::Float32 &&
           gradient.inputs.back() == function.inputs[0];
}

/// The `count` elements of `operand` from `first` on, in `stage` unless they can be read where they lie.
std::byte* gather(const RecordedOperand& operand, std::int64_t first, std::int64_t count, RowCopy convert,
                  bool must_copy, std::byte* stage, std::int64_t stage_size) {
    const TensorBody& x = operand.tensor.body();
    const auto size = static_cast<std::int64_t>(size_of(x.dtype));
    const std::int64_t width = x.shape.back();
    const std::int64_t step = x.strides.back();
    std::int64_t row = first / width;
    for (std::int64_t done = 0, column = first % width; done < count; ++row, column = 0) {
        std::int64_t offset = column * step;
        std::int64_t rest = row;
        for (std::size_t axis = x.shape.size() - 1; axis-- > 1; rest /= x.shape[axis])
            offset += rest % x.shape[axis] * x.strides[axis];
        std::byte* const source = operand.data + (offset + rest * x.strides[0]) * size;
        const std::int64_t length = std::min(width - column, count - done);
        if (length == count && step == 1 && !must_copy) return source;
        convert(source, step, stage + done * stage_size, 1, length);
        done += length;
    }
    return stage;
}

}  // namespace

ChainRunner::ChainRunner(const Chain& chain, std::span<const RecordedOperand> operands) {
    const std::vector<std::size_t> slots = assign_slots(chain);
    std::size_t widest = sizeof(float);
    for (const Chain::Value& value : chain.values) widest = std::max(widest, size_of(value.dtype));
    for (const Chain::Link& link : chain.links) widest = std::max(widest, size_of(link.map.compute));
    // One more cache line keeps the slots out of each other's sets.
    const std::size_t slot_bytes =
        round_up(std::min(chain.count, piece_length) * widest, memory_alignment) + memory_alignment;
    const std::size_t first_stage = (std::ranges::max(slots) + 1) * slot_bytes;
    scratch_bytes_ = first_stage;
    std::size_t next_stage = 0;
    const auto row_of = [&](int index, DType compute, bool is_input) {
        const auto [dtype, operand] = chain.values[index];
        Row row{index == chain.joint_value ? Row::Home::Joint : Row::Home::Scratch, slots[index] * slot_bytes,
                static_cast<std::int64_t>(size_of(dtype)),
                is_input ? row_copy(dtype, compute) : row_copy(compute, dtype), dtype != compute};
        if (operand >= 0) {
            const bool is_joint = chain.place != Chain::Place::Alone && std::cmp_equal(operand, chain.joint);
            row.home =
                is_joint || operands[operand].tensor.body().row_major ? Row::Home::Contiguous : Row::Home::Strided;
            row.position = operand;
        }
        if (row.is_converted || row.home == Row::Home::Strided) {
            row.stage = std::exchange(next_stage, next_stage + slot_bytes);
            scratch_bytes_ = std::max(scratch_bytes_, next_stage);
        }
        return row;
    };
    for (std::size_t i = 0; i < chain.links.size(); ++i) {
        const auto& [map, inputs, output] = chain.links[i];
        if (i > 0 && follows_own_gradient(chain, i)) {
            links_.back().kernel = chain.links[i - 1].map.formula->cpu_kernels().with_function;
            links_.back().function_value = row_of(output, DType::Float32, false);
            continue;
        }
        next_stage = first_stage;
        const bool has_formula = map.formula != nullptr;
        const DType compute = has_formula ? map.compute : chain.values[output].dtype;
        Link& link = links_.emplace_back(Link{has_formula ? row_kernel(map) : nullptr,
                                              map.constants,
                                              static_cast<std::int64_t>(size_of(compute)),
                                              {},
                                              row_of(output, compute, false)});
        for (const int input : inputs) link.inputs.push_back(row_of(input, compute, true));
        cost_ += has_formula ? map.formula->cost : 1;
    }
}

void ChainRunner::run(std::span<const RecordedOperand> operands, Range elements, std::byte* scratch,
                      std::byte* joint) const {
    for (std::int64_t first = elements.begin; first < elements.end; first += piece_length) {
        const std::int64_t count = std::min(piece_length, elements.end - first);
        const auto address = [&](const Row& row) {
            if (row.home == Row::Home::Scratch) return scratch + row.position;
            return row.home == Row::Home::Joint ? joint + (first - elements.begin) * row.element_size
                                                : operands[row.position].data + first * row.element_size;
        };
        for (const Link& link : links_) {
            const bool is_conversion = link.kernel == nullptr;
            std::byte* const output = address(link.output);
            void* rows[max_row_operands];
            const std::size_t inputs = link.inputs.size();
            for (std::size_t i = 0; i < inputs; ++i) {
                const Row& row = link.inputs[i];
                const bool must_copy = row.is_converted || is_conversion;
                std::byte* const stage = is_conversion ? output : scratch + row.stage;
                if (row.home == Row::Home::Strided) {
                    rows[i] = gather(operands[row.position], first, count, row.convert, must_copy, stage,
                                     link.compute_size);
                } else {
                    rows[i] = must_copy ? stage : address(row);
                    if (must_copy) row.convert(address(row), 1, stage, 1, count);
                }
            }
            if (is_conversion) continue;
            rows[inputs] = link.output.is_converted ? scratch + link.output.stage : output;
            if (link.function_value) rows[inputs + 1] = address(*link.function_value);
            link.kernel(rows, count, link.constants.data());
            if (link.output.is_converted) link.output.convert(rows[inputs], 1, output, 1, count);
        }
    }
}

}  // namespace tilegrad::detail
