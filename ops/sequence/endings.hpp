#pragma once

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/ops/common/common.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/compare.hpp"

namespace tilegrad::detail {

/// Where the sequences of a batch end. Layers run over the padding too, since it comes last in both directions.
class Endings {
public:
    Endings(std::string_view layer, const Tensor& lengths, std::int64_t steps, std::int64_t count) {
        if (!lengths.defined()) return;
        require_integers(layer, "tensor of lengths", lengths);
        require(lengths.shape() == Shape{count}, layer,
                "the lengths have shape {}; expected ({}), one for each sequence", lengths.shape(), count);
        require_everywhere((lengths >= 1) & (lengths <= steps), layer,
                           "a length is below 1, or above the number of steps");
        last_ = (lengths.to(DType::Int64) - 1).reshape({1, count, 1});
        const Tensor step = arange(steps).reshape({steps, 1, 1});
        is_padding_ = step > last_;
        mirrored_ = where(is_padding_, step, last_ - step);
    }

    // Each takes (T, N, features).
    Tensor without_padding(const Tensor& x) const { return last_.defined() ? x.masked_fill(is_padding_, 0) : x; }
    Tensor reversed(const Tensor& x) const {
        return last_.defined() ? x.gather(0, mirrored_.expand(x.shape())) : x.flip(0);
    }
    Tensor last_of(const Tensor& x) const {
        return last_.defined() ? x.gather(0, last_.expand({1, -1, x.size(2)}))[0] : x[-1];
    }

private:
    Tensor last_;
    Tensor is_padding_;
    Tensor mirrored_;
};

}  // namespace tilegrad::detail
