// The compiler must warn of the last two calls, and of no other.
#include <tilegrad/ops/normalization/normalization.hpp>
#include <tilegrad/ops/reduction/statistics.hpp>

void norms(const tilegrad::Tensor& x) {
    norm(x);
    norm(x, 1);
    norm(x, 2, {1});
    normalize(x, 1);
#ifdef AXES_IN_PLACE_OF_P
    norm(x, {1});
    normalize(x, {1});
#endif
}
