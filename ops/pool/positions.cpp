#include "tilegrad/ops/pool/positions.hpp"

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/ops/pool/windows.hpp"

namespace tilegrad::detail {
namespace {

using primitive::Index;

/// A tensor of `shape` that starts as `background`, and gets `values` by or from their positions.
Tensor indexed(std::string_view op, Index::Kind kind, int background, const Tensor& values, const Tensor& positions,
               const Shape& shape, Layout layout) {
    Tensor result = new_tensor(op, shape, values.dtype(), layout);
    submit(op, Index{kind, background}, {by_positions(values, layout), by_positions(positions, layout)},
           {by_positions(result, layout)});
    return result;
}

/// Converts between positions in a plane and indices.
class Numbering {
public:
    Numbering(const Shape& shape, Layout layout, IndexNumbering numbering)
        : lengths_(shape.begin() + 2, shape.end()),
          channels_(layout == Layout::ChannelsLast ? shape[1] : 1),
          numbering_(numbering) {
        for (const std::int64_t length : lengths_) plane_size_ *= length;
    }

    /// The indices of one plane.
    Range indices(std::int64_t plane, std::int64_t channel) const {
        const std::int64_t first =
            numbering_ == IndexNumbering::PyTorch ? 0 : (plane * channels_ + channel) * plane_size_;
        return {first, first + plane_size_};
    }
    std::int64_t from_row_major(std::int64_t position) const { return reversed(position, lengths_.rbegin()); }
    std::int64_t to_row_major(std::int64_t position) const { return reversed(position, lengths_.begin()); }

private:
    /// `position` with its digits in the opposite order. `length` starts at the base of the last digit.
    template <class Iterator>
    std::int64_t reversed(std::int64_t position, Iterator length) const {
        if (numbering_ != IndexNumbering::OnnxColumnMajor) return position;
        std::int64_t result = 0;
        for (std::size_t digit = 0; digit < lengths_.size(); ++digit, ++length) {
            result = result * *length + position % *length;
            position /= *length;
        }
        return result;
    }

    Shape lengths_;
    std::int64_t channels_;
    std::int64_t plane_size_ = 1;
    IndexNumbering numbering_;
};

/// `convert(number, plane, channel)` for each of `numbers`. It runs on the host, which can name a wrong one.
template <class Convert>
Tensor renumber(std::string_view op, const Tensor& numbers, Layout layout, const Convert& convert) {
    Tensor result = new_tensor(op, numbers.shape(), DType::Int64, layout);
    const Tensor from = by_positions(numbers, layout);
    const Tensor to = by_positions(result, layout);
    const Shape& shape = to.shape();
    launch({.name = op,
            .space = {{shape[0]}, {shape[1]}, {shape[2], 64}},
            .operands = {reads(from), writes(to)},
            .cost = 4},
           [convert](const Block& block) {
               const Range* ranges = block.ranges;
               for (auto plane = ranges[0].begin; plane < ranges[0].end; ++plane) {
                   for (auto position = ranges[1].begin; position < ranges[1].end; ++position) {
                       const auto* source = &block.views[0].at<std::int64_t>(plane, position, ranges[2].begin);
                       auto* target = &block.views[1].at<std::int64_t>(plane, position, ranges[2].begin);
                       for (auto channel = ranges[2].begin; channel < ranges[2].end; ++channel)
                           *target++ = convert(*source++, plane, channel);
                   }
               }
           });
    return result;
}

}  // namespace

Tensor place(std::string_view op, const Tensor& values, const Tensor& positions, const Shape& shape,
             Layout layout) {
    return indexed(op, Index::Kind::Put, 0, values, positions, shape, layout);
}

Tensor take_at(std::string_view op, const Tensor& x, const Tensor& positions, Layout layout) {
    return indexed(op, Index::Kind::Take, 0, x, positions, positions.shape(), layout);
}

Tensor invert_positions(std::string_view op, const Tensor& positions, const Shape& shape, Layout layout) {
    const Tensor own = new_tensor(op, positions.shape(), DType::Int64, layout);
    const Tensor planes = by_positions(own, layout);
    copy(op, strided_view(arange(planes.size(1)), {planes.size(1), 1}, {1, 1}), planes);
    return indexed(op, Index::Kind::Put, -1, own, positions, shape, layout);
}

Tensor to_indices(std::string_view op, const Tensor& positions, const Shape& shape, Layout layout,
                  IndexNumbering numbering) {
    if (numbering == IndexNumbering::PyTorch) return positions;
    return renumber(op, positions, layout,
                    [rule = Numbering(shape, layout, numbering)](std::int64_t position, auto plane, auto channel) {
                        return position < 0 ? -1
                                            : rule.indices(plane, channel).begin + rule.from_row_major(position);
                    });
}

Tensor to_positions(std::string_view op, const Tensor& indices, const Shape& shape, Layout layout,
                    IndexNumbering numbering) {
    return renumber(
        op, indices, layout,
        [op, shape, rule = Numbering(shape, layout, numbering)](std::int64_t index, auto plane, auto channel) {
            const Range valid = rule.indices(plane, channel);
            require(index >= valid.begin && index < valid.end, op,
                    "index {} is outside its plane, which holds {} to {} in an output of shape {}; give the "
                    "size of the tensor that was pooled, and the numbering that made the indices",
                    index, valid.begin, valid.end - 1, shape);
            return rule.to_row_major(index - valid.begin);
        });
}

}  // namespace tilegrad::detail
