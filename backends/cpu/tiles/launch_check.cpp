#include "tilegrad/backends/cpu/tiles/launch_check.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tilegrad/backends/cpu/tiles/guarded_tile.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {
namespace {

/// A NaN in every floating dtype, an unlikely integer, and no bool.
constexpr std::uint16_t unwritten[] = {0x7FFA, 0x7FFA, 0x7FFA, 0x7FFA};

void mark_unwritten(Storage& storage) {
    storage.use_on_host(true);
    for (std::size_t at = 0; at < storage.bytes; at += sizeof unwritten)
        std::memcpy(storage.data + at, unwritten, std::min(sizeof unwritten, storage.bytes - at));
}

/// How many elements of `x` have not been written. An 8-bit integer cannot tell.
std::int64_t count_unwritten(const Tensor& x) {
    if (x.dtype() == DType::UInt8 || x.dtype() == DType::Int8) return 0;
    const std::size_t size = size_of(x.dtype());
    const DType dtype = size == 1 ? DType::UInt8 : x.dtype();
    std::vector<std::byte> copy(x.numel() * size);
    const Ints dense = dense_strides(x.shape(), memory_order(x.shape(), x.strides()));
    copy_box(x.shape(), {host_data(x, false), dtype, x.strides().data()}, {copy.data(), dtype, dense.data()});
    std::int64_t count = 0;
    for (std::size_t at = 0; at < copy.size(); at += size)
        count += (size == 1 ? copy[at] > std::byte{1} : std::memcmp(&copy[at], unwritten, size) == 0) ? 1 : 0;
    return count;
}

bool has_nan(const Tensor& x) {
    return std::ranges::any_of(x.to_vector<double>(), [](double value) { return std::isnan(value); });
}

}  // namespace

LaunchCheck::LaunchCheck(TrialOptions options) : options_(options), outer_(std::exchange(active_check, this)) {
    on_new_storage = mark_unwritten;
}

LaunchCheck::~LaunchCheck() {
    active_check = outer_;
    if (outer_ == nullptr) on_new_storage = nullptr;
}

void LaunchCheck::report(std::string_view subject, const std::string& text) {
    if (fault.empty()) fault = fmt::format("{}: {}", subject, text);
    fail(subject, "{}", text);
}

void LaunchCheck::run(const Work& work, const Plan& plan, Placement operands, const Kernel& kernel,
                      const std::function<void()>& run_as_usual) {
    std::vector<std::string> labels;
    for (const Operand& operand : work.operands) {
        const Tensor& x = *operand.tensor;
        std::string& label = labels.emplace_back(fmt::format("operand {}", labels.size()));
        if (!x.defined()) continue;
        const auto known = names.find(x.body().storage);
        label += fmt::format(" ({}{} {})", known == names.end() ? "" : known->second + ", ", to_string(x.dtype()),
                             to_string(x.shape()));
    }
    const std::string name(work.name);
    try {
        if (plan.tasks() > 0) {
            const std::int64_t count = try_kernel(work, plan, operands, kernel, labels, options_);
            if (std::ranges::any_of(work.space, [](const Axis& axis) { return axis.length > 1; }))
                blocks[name] = std::max(blocks[name], count);
        }
    } catch (const KernelFault& error) {
        report(name, error.what());
    }
    run_as_usual();
    for (std::size_t i = 0; i < operands.size(); ++i) {
        const Tensor& y = *work.operands[i].tensor;
        if (y.defined() && operands[i].access != Operand::Access::Read && count_unwritten(y) > 0)
            partly_written_.push_back({name, labels[i], alias(y)});
    }
}

void LaunchCheck::require_written(const std::string& name, const Tensor& result) {
    const std::int64_t missing = count_unwritten(result);
    if (missing == 0 && (partly_written_.empty() || !has_nan(result))) return;
    for (const auto& [kernel, label, tensor] : partly_written_) {
        if (const std::int64_t count = count_unwritten(tensor); count > 0) {
            report(kernel, fmt::format("{} of the {} elements of {} are left unwritten, and reach {}; expected a "
                                       "space and boxes that cover the output, and inputs that have been written",
                                       count, tensor.numel(), label, name));
        }
    }
    if (missing > 0) {
        report(name, fmt::format("{} of its {} elements are left unwritten; empty() gives memory without values",
                                 missing, result.numel()));
    }
}

}  // namespace tilegrad::detail
