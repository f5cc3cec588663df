// Assignment to views, and compound assignment. Without a tape the latter writes. Under one, pointing the handle at
// the result is cheaper and leaves saved tensors alone, so it writes only where other views are there to see it.
#include "tilegrad/autograd/recording.hpp"
#include "tilegrad/autograd/saved_index.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/record/trace.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/framework/warn.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"

namespace tilegrad {
namespace detail {
namespace {

/// One use of an operator.
struct Assignment {
    std::string_view op;
    const void* caller;  ///< Null if the left side is a temporary, which only a write can change.
    bool has_tracked_operand = false;
};

bool is_observer_keeping_tensors() {
    for (const auto* observer = innermost_observer; observer != nullptr; observer = observer->outer()) {
        if (observer->keeps_tensors()) return true;
    }
    return false;
}

void warn_of_sharing(const Assignment& assignment, const Tensor& a, std::string_view other) {
    warn_at(
        assignment.caller, assignment.op,
        "the left side (shape {0}) shares its data with {1}, which keeps its values under this tape, but would be "
        "overwritten without one, as at inference. Write `a = a {2} b` to leave it alone, or `a.copy_from(a {2} "
        "b)` to overwrite it",
        a.shape(), other, assignment.op.front());
}

/// Whether a tracked result is written into `a`. Warns if it is not, though the user could tell.
bool should_write(const Assignment& assignment, const Tensor& a) {
    const TensorBody& body = a.body();
    Sharing sharing = active_recording->saved().sharing_of(a);
    // A run of a Program can change a captured tensor only in place.
    const bool is_captured = active_trace != nullptr && active_trace->is_outside(a);
    if (is_captured && !sharing.handles && !body.is_view && body.family == 0) return true;

    const bool is_weight = body.storage->holds_weights.load(std::memory_order_relaxed);
    const bool can_write = sharing.views && !is_weight && !repeats_elements(a) &&
                           !active_recording->is_source_data(a) && !active_recording->has_released(a);
    if (can_write && body.is_view) return true;
    if (is_observer_keeping_tensors()) return false;
    // A handle from `detach` is there to keep apart from the tape, so it must not change with a tracked value.
    if (can_write && !sharing.handles && !body.storage->was_detached.load(std::memory_order_relaxed)) return true;
    if (is_weight && sharing.views) {
        warn_of_sharing(assignment, a, "a weight or buffer");
    } else if (sharing.handles || sharing.views) {
        const auto check = [assignment, a, recording = active_recording] {
            const Sharing left = recording->saved().sharing_of(a);
            if (left.handles || left.views) warn_of_sharing(assignment, a, "another handle");
        };
        // In `h += f({h})`, the other handle is gone when the statement ends.
        assignment.has_tracked_operand ? active_recording->defer(check) : check();
    }
    return false;
}

bool is_tracked_operand(const Tensor& b) { return is_tracked(b); }
bool is_tracked_operand(Number /*b*/) { return false; }

void refuse_lost_write(std::string_view op, bool is_lost) {
    require(!is_lost, op,
            "the left side is a temporary copy or a part of one, so nothing would see the write; expected a named "
            "tensor, or a part of one such as x[0] or x[mask]. To flatten a channels-last tensor without a copy, "
            "make it contiguous() first");
}

/// Asked before the op runs, since a tape may save `a`.
void require_reachable(std::string_view op, const Tensor& a) { refuse_lost_write(op, is_unreachable(a)); }

void require_assignable(std::string_view op, const Tensor& a, const Tensor& result) {
    require(result.shape() == a.shape(), op, "the result has shape {}; expected that of the left side, {}",
            result.shape(), a.shape());
    require(is_floating(a.dtype()) || !is_floating(result.dtype()), op,
            "the result is {}, which the left side, of {}, cannot hold; convert it with to() first", result.dtype(),
            a.dtype());
}

void require_no_leaf(std::string_view op, const Tensor& a, bool is_part) {
    require(!a.requires_grad() && !(is_part && active_recording->is_source_data(a)), op,
            "the left side is {}a leaf that the running tape tracks; update it inside a NoGrad scope, or after the "
            "tape has ended",
            a.requires_grad() ? "" : "a view of ");
}

/// `source` without the leading axes of length 1 that it has beyond `rank`, which Python's assignment allows.
Tensor without_spare_axes(Tensor source, int rank) {
    while (source.rank() > rank && source.size(0) == 1) source = source.squeeze(0);
    return source;
}

Tensor& assign(const Assignment& assignment, Tensor& a, const Tensor& result) {
    const std::string_view op = assignment.op;
    require_assignable(op, a, result);
    const bool is_temporary = assignment.caller == nullptr;
    if (is_tracked(result)) {
        require_no_leaf(op, a, is_temporary);
        // Converted first, since the next op runs the check that `should_write` may defer.
        const Tensor converted = result.to(a.dtype());
        if (!is_temporary && !should_write(assignment, a)) return a = converted;
        // The rule of `*=` needs the earlier values, and so may a layer on the right side.
        active_recording->saved().copy_saved_values(a);
    }
    a.copy_from(result);
    return a;
}

}  // namespace

void Indexed::copy_from(const Tensor& source) && {
    refuse_lost_write("=", body().is_of_temporary);
    const Tensor values = without_spare_axes(source, rank());
    if (target_.defined()) return write_back("=", values);
    Tensor::copy_from(values);
}

void Indexed::fill(Number value) && {
    refuse_lost_write("=", body().is_of_temporary);
    if (target_.defined()) return write_back("=", full({}, value, dtype()));
    Tensor::fill(value);
}

void Indexed::update(std::string_view op, const Tensor& result) {
    refuse_lost_write(op, body().is_of_temporary);
    if (!target_.defined()) {
        assign({op, nullptr}, *this, result);
        return;
    }
    require_assignable(op, *this, result);
    if (is_tracked(result)) {
        require_no_leaf(op, target_, true);
        active_recording->saved().copy_saved_values(target_);
    }
    write_back(op, result);
}

}  // namespace detail

void Tensor::operator=(const Tensor& source) && {
    detail::require_reachable("=", *this);
    copy_from(detail::without_spare_axes(source, rank()));
}

void Tensor::operator=(Number value) && {
    detail::require_reachable("=", *this);
    fill(value);
}

#define TILEGRAD_ASSIGNMENT(sign, Right)                                                                  \
    Tensor& operator sign## = (Tensor & a, Right b) {                                                     \
        return detail::assign({#sign "=", __builtin_return_address(0), detail::is_tracked_operand(b)}, a, \
                              a sign b);                                                                  \
    }                                                                                                     \
    Tensor operator sign## = (Tensor && a, Right b) {                                                     \
        detail::require_reachable(#sign "=", a);                                                          \
        return detail::assign({#sign "=", nullptr}, a, a sign b);                                         \
    }                                                                                                     \
    void detail::Indexed::operator sign## = (Right b) && { update(#sign "=", *this sign b); }

TILEGRAD_ASSIGNMENT(+, const Tensor&)
TILEGRAD_ASSIGNMENT(-, const Tensor&)
TILEGRAD_ASSIGNMENT(*, const Tensor&)
TILEGRAD_ASSIGNMENT(/, const Tensor&)
TILEGRAD_ASSIGNMENT(+, Number)
TILEGRAD_ASSIGNMENT(-, Number)
TILEGRAD_ASSIGNMENT(*, Number)
TILEGRAD_ASSIGNMENT(/, Number)

Tensor& operator&=(Tensor& a, const Tensor& b) {
    return detail::assign({"&=", __builtin_return_address(0)}, a, a & b);
}
Tensor& operator|=(Tensor& a, const Tensor& b) {
    return detail::assign({"|=", __builtin_return_address(0)}, a, a | b);
}
Tensor& operator^=(Tensor& a, const Tensor& b) {
    return detail::assign({"^=", __builtin_return_address(0)}, a, a ^ b);
}

}  // namespace tilegrad
