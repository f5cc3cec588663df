#include "tilegrad/autograd/autocast.hpp"

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad {
namespace {

constinit thread_local std::optional<DType> narrow_dtype;
/// The number of ops whose `forward` the scope was made in.
constinit thread_local int autocast_depth = 0;

}  // namespace

Autocast::Autocast(std::optional<DType> dtype) : earlier_(narrow_dtype), earlier_depth_(autocast_depth) {
    detail::require(!dtype || dtype == DType::Float16 || dtype == DType::BFloat16, "Autocast",
                    "got {}; expected float16, bfloat16, or std::nullopt for none", dtype.value_or(DType()));
    narrow_dtype = dtype;
    autocast_depth = detail::forward_depth;
}

Autocast::~Autocast() {
    narrow_dtype = earlier_;
    autocast_depth = earlier_depth_;
}

std::optional<DType> detail::autocast_dtype() {
    return autocast_depth == forward_depth ? narrow_dtype : std::nullopt;
}

Tensor detail::autocast_narrow(const Tensor& x) {
    return x.defined() && compute_dtype(x.dtype()) == DType::Float32 ? x.to(*narrow_dtype) : x;
}

Tensor detail::autocast_wide(const Tensor& x) {
    return autocast_dtype() && is_floating(x.dtype()) ? x.to(compute_dtype(x.dtype())) : x;
}

}  // namespace tilegrad
