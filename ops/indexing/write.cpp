// Writing into a tensor, and the gradient of that. See autograd/write_log.hpp.
#include <algorithm>

#include "tilegrad/autograd/recording.hpp"
#include "tilegrad/autograd/saved_index.hpp"
#include "tilegrad/autograd/write_log.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/framework/warn.hpp"
#include "tilegrad/ops/reduction/reduce.hpp"
#include "tilegrad/ops/shape/views.hpp"

namespace tilegrad {
namespace detail {
namespace {

/// Whether a write of `source`, or of a constant if that is an undefined tensor, matters to the running tape.
bool is_recorded_write(std::string_view op, const Tensor& target, const Tensor& source) {
    if (active_recording == nullptr || !is_floating(target.dtype())) return false;
    const Recording& recording = *active_recording;
    const bool has_source = is_tracked(source);
    if (!has_source && !(source.defined() && recording.is_cut(source)) && !recording.tracks(target) &&
        !recording.has_written(target)) {
        return false;
    }
    if (recording.is_source_data(target)) {
        if (has_source) {
            warn(op,
                 "a tracked value is written into a leaf of shape {}, or into a view of one, and gets no gradient "
                 "from it. To set a weight, write under NoGrad. For a gradient, write into a clone() of the leaf",
                 target.shape());
        }
        return false;
    }
    require(!Region(target).may_overlap_itself(), op,
            "the target (shape {}, strides {}) has elements that share memory, so the write cannot be "
            "differentiated; clone() it first, or detach() the value",
            target.shape(), target.strides());
    return true;
}

/// All that comes before the elements are written.
void begin_write(std::string_view op, const Tensor& target, const Tensor& source) {
    const bool is_recorded = is_recorded_write(op, target, source);
    // A handle of its own, whose slot stays that of the source as it is now.
    const Tensor value = is_recorded && source.defined() ? broadcast_to(source, target.shape()) : Tensor();
    if (active_recording != nullptr) active_recording->saved().copy_on_write(target);
    note_write(op, target);
    if (is_recorded) active_recording->writes().add(target, value);
    for (auto* observer = innermost_observer; observer != nullptr; observer = observer->outer())
        observer->on_write(target, source);
}

}  // namespace

// The gradient is laid out as the storage was. Going back over the writes, each takes what lies in its region and
// leaves zeros. These are writes themselves, which gives higher derivatives.
void Overwrite::backward(BackwardStep& step) const {
    const Tensor& dy = step.dy();
    std::int64_t begin = tensor.address;
    std::int64_t end = tensor.address + tensor.extent();
    for (const Region& write : writes) {
        begin = std::min(begin, write.address);
        end = std::max(end, write.address + write.extent());
    }
    // Filling a tensor row by row would otherwise copy the whole gradient for each row.
    const bool reuses = !step.is_recorded() && is_sole_owner(dy) && is_dense(dy) &&
                        dy.strides() == tensor.strides && end - begin == tensor.extent();
    const Tensor memory = reuses ? dy : zeros({(end - begin) / tensor.element_size}, dy.dtype());
    const auto view_of = [&](const Region& region, const Shape& shape) {
        return strided_view(memory, shape, region.strides, (region.address - begin) / region.element_size);
    };
    // A view knows only of the recorded writes that follow it, so all are made first.
    Shape distinct = tensor.shape;
    for (std::size_t axis = 0; axis < distinct.size(); ++axis) {
        if (tensor.strides[axis] == 0) distinct[axis] = 1;
    }
    const Tensor earlier = view_of(tensor, distinct);
    Tensors regions;
    for (const Region& write : writes) regions.push_back(view_of(write, write.shape));

    if (!reuses) earlier.copy_from(sum_to(dy, distinct));
    for (int i = static_cast<int>(regions.size()); i-- > 0;) {
        if (step.needs(i + 1)) step.give(i + 1, regions[i].clone());
        regions[i].fill(0);
    }
    if (!step.needs(0)) return;
    if (distinct == tensor.shape) return step.give(0, earlier);
    // The rule of the broadcast adds up the repeats, so the first takes it all.
    const Tensor repeated = zeros(tensor.shape, dy.dtype());
    strided_view(repeated, distinct, repeated.strides()).copy_from(earlier);
    step.give(0, repeated);
}

}  // namespace detail

const Tensor& Tensor::copy_from(const Tensor& source) const {
    constexpr std::string_view op = "copy_from";
    // A source that does not fit fails here, before the write is counted.
    if (source.shape() != shape()) detail::broadcast_view(op, source, shape());
    const Tensor apart = detail::may_overlap(source, *this) ? empty_like(source) : Tensor();
    detail::begin_write(op, *this, source);
    if (apart.defined()) detail::copy(op, source, apart);
    detail::copy(op, apart.defined() ? apart : source, *this);
    return *this;
}

const Tensor& Tensor::fill(Number value) const {
    detail::begin_write("fill", *this, Tensor());
    detail::fill("fill", value, *this);
    return *this;
}

}  // namespace tilegrad
