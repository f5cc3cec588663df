#include "tilegrad/backends/gpu/runtime/launch.hpp"

#include <algorithm>
#include <bit>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail::gpu {
namespace {

/// Below this, the sum of two indices still fits 32 bits.
constexpr std::int64_t narrow_limit = std::int64_t{1} << 30;
/// Fewer axes are padded to this many, so that most shapes share a kernel.
constexpr std::size_t usual_rank = 4;

Ints innermost_first(const Ints& values, std::int64_t padding) {
    Ints reversed(values.rbegin(), values.rend());
    reversed.resize(std::max(values.size(), usual_rank), padding);
    return reversed;
}

}  // namespace

Launch::Launch(const Task& task, std::string_view file, std::string_view kernel, DType dtype)
    : task_(task), file_(file), kernel_(kernel), dtype_(dtype) {
    operands_.reserve(8);
}

Launch& Launch::add(Parameter parameter) {
    parameters_.push_back(parameter);
    return *this;
}

Launch& Launch::operand(std::string_view name, const Tensor& x, Operand::Access access) {
    if (!x.defined()) return add({Kind::Absent, name, "", 0});
    std::int64_t span = 0;
    for (int axis = 0; axis < x.rank(); ++axis) span += x.shape()[axis] * std::abs(x.strides()[axis]);
    is_wide_ |= std::max(span / 2, x.numel()) >= narrow_limit;
    operands_.emplace_back(x, access);
    return add({Kind::Tensor, name, "", static_cast<std::int64_t>(x.dtype())});
}

void Launch::add_index(std::int64_t value) {
    is_wide_ |= std::abs(value) >= narrow_limit;
    step_.values.push_back(value);
}

// Granlund and Montgomery's multiplier, which is exact for dividends below 2^31.
void Launch::add_divisor(std::int64_t value) {
    const auto divisor = static_cast<std::uint64_t>(std::clamp<std::int64_t>(value, 1, narrow_limit));
    const std::uint64_t shift = std::bit_width(divisor - 1);
    const std::uint64_t multiplier = (((std::uint64_t{1} << shift) - divisor) << 32U) / divisor + 1;
    add_index(std::max<std::int64_t>(value, 1));
    step_.values.push_back(static_cast<std::int64_t>((shift << 32U) | multiplier));
}

Launch& Launch::index(std::string_view name, std::int64_t value) {
    add_index(value);
    return add({Kind::Index, name, "", -1});
}

Launch& Launch::indices(std::string_view name, const Ints& values, std::string_view suffix) {
    for (const std::int64_t value : values) add_index(value);
    return add({Kind::Index, name, suffix, std::ssize(values)});
}

Launch& Launch::divisor(std::string_view name, std::int64_t value) {
    add_divisor(value);
    return add({Kind::Divisor, name, "", -1});
}

Launch& Launch::divisors(std::string_view name, const Ints& values) {
    for (const std::int64_t value : values) add_divisor(value);
    return add({Kind::Divisor, name, "", std::ssize(values)});
}

Launch& Launch::integer(std::string_view name, std::int64_t value) {
    step_.values.push_back(value);
    return add({Kind::Integer, name, "", -1});
}

Launch& Launch::number(std::string_view name, double value, DType dtype) {
    if (!is_floating(dtype)) return integer(name, static_cast<std::int64_t>(value));
    step_.values.push_back(dtype == DType::Float64 ? std::bit_cast<std::int64_t>(value)
                                                   : std::bit_cast<std::uint32_t>(static_cast<float>(value)));
    return add({Kind::Number, name, "", static_cast<std::int64_t>(dtype)});
}

Launch& Launch::sees_faults() {
    step_.sees_faults = true;
    return *this;
}

Launch& Launch::may_report(Fault::Kind kind, std::string_view message) {
    step_.reports_faults = true;
    return sees_faults().index("fault",
                               task_.gpu.fault_number({kind, std::string(task_.op), std::string(message)}));
}

Launch& Launch::define(std::string_view name, std::int64_t value) { return add({Kind::Macro, name, "", value}); }

Launch& Launch::define(std::string_view name, std::string_view text) {
    return add({Kind::TextMacro, name, text, 0});
}

Launch& Launch::body(std::string_view text) {
    body_ = text;
    return *this;
}

Launch& Launch::axes(const Shape& lengths) {
    const Ints padded = innermost_first(lengths, 1);
    return define("RANK", std::ssize(padded)).divisors("lengths", padded);
}

Launch& Launch::strides(std::string_view name, const Ints& steps) {
    return indices(name, innermost_first(steps, 0), "_strides");
}

void Launch::run(std::int64_t groups, int threads) {
    if (groups == 0) return;
    require(groups <= INT32_MAX, task_.op, "its kernel needs {} groups of threads; a GPU runs at most 2^31",
            groups);
    is_wide_ |= groups * threads >= narrow_limit;
    // A kernel's struct of values may not be empty.
    if (step_.values.empty()) integer("no_values", 0);

    std::string key;
    key.reserve(1024);
    key.append(file_).append(1, '/').append(kernel_).append(body_);
    key.append({static_cast<char>(dtype_), static_cast<char>(is_wide_), static_cast<char>(step_.sees_faults)});
    for (const auto& [kind, name, suffix, detail] : parameters_) {
        key.append(1, static_cast<char>(kind)).append(name).append(suffix);
        key.append(reinterpret_cast<const char*>(&detail), sizeof detail);
    }
    step_.kernel = task_.gpu.kernel(task_.op, key, kernel_, [this] { return source(); });
    step_.groups = groups;
    step_.group_size = threads;
    task_.gpu.submit(task_.op, step_, std::move(operands_));
}

void Launch::run_for(std::int64_t count) { index("count", count).run(ceil_div(count, group_size)); }

std::int64_t alignment_of(const Tensor& x) {
    const std::int64_t offset = (x.body().data - x.body().storage->data) | gpu_alignment;
    return offset & -offset;
}

bool starts_pack(const Tensor& x) {
    if (!x.defined()) return true;
    return alignment_of(x) >= std::min(gpu_alignment, pack_width * static_cast<std::int64_t>(size_of(x.dtype())));
}

Tensor as_bits(const Tensor& x) {
    constexpr DType by_size[] = {DType::UInt8, DType::Float16, DType::Int32, DType::Int64};
    Tensor bits = alias(x);
    bits.body().dtype = by_size[std::countr_zero(size_of(x.dtype()))];
    return bits;
}

}  // namespace tilegrad::detail::gpu
