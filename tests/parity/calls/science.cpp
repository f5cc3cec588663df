// The calls of suites/science.py. Several results are joined, so that all get a gradient.
#include "parity/plain_calls.hpp"

namespace tilegrad::parity {
namespace {

using namespace linalg;
using namespace fft;
using namespace distributions;

Tensor in_a_row(Tensors parts) {
    for (Tensor& part : parts) part = part.flatten();
    return concat(parts);
}

Tensor qr_parts(In a) {
    const auto [q, r] = qr(a);
    return in_a_row({q, r});
}

Tensor eigh_parts(In a) {
    const auto [values, vectors] = eigh(a);
    return in_a_row({values, vectors.square()});
}

Tensor svd_parts(In a) {
    const auto [u, s, vh] = svd(a, false);
    return in_a_row({s, u.square(), vh.square(), u.matmul(vh)});
}

Tensor slogdet_parts(In a) {
    const auto [sign, size] = slogdet(a);
    return sign * (size + 20);
}

template <Tensor (*Transform)(In, Int, const StftOptions&)>
Tensor framed(In x, Int n_fft, MaybeInt hop, MaybeInt width, In window, bool center, PadMode mode, bool normalized,
              MaybeInt length) {
    return Transform(x, n_fft, {hop, width, window, center, mode, normalized, length});
}

template <class Distribution>
Tensor facts(const Distribution& p, const Distribution& q, In value) {
    return in_a_row({p.log_prob(value), p.entropy(), kl_divergence(p, q)});
}

template <class Distribution>
Tensor of_two_parameters(In a, In b, In value) {
    return facts(Distribution(a, b), Distribution(b, a + b), value);
}

template <class Distribution>
Tensor of_chances(In probs, In logits, In value) {
    const Distribution by_probs({.probs = probs});
    const Distribution by_logits({.logits = logits});
    return concat(facts(by_probs, by_logits, value), facts(by_logits, by_probs, value));
}

const Calls science = {
    PLAIN(cholesky),
    PLAIN(solve),
    PLAIN(inv),
    PLAIN(qr_parts),
    PLAIN(eigh_parts),
    PLAIN(svd_parts),
    PLAIN(slogdet_parts),
    PLAIN(rfft),
    PLAIN(irfft),
    PLAIN(rfft2),
    PLAIN(irfft2),
    {"ops.solve_triangular", call(+[](In a, In b, bool upper, bool left, bool unit) {
         return solve_triangular(a, b, {upper, left, unit});
     })},
    {"ops.hann_window", call(+[](Int length) { return hann_window(length, DType::Float64); })},
    {"ops.stft", call(framed<stft>)},
    {"ops.istft", call(framed<istft>)},
    {"ops.Normal", call(of_two_parameters<Normal>)},
    {"ops.Beta", call(of_two_parameters<Beta>)},
    {"ops.Categorical", call(of_chances<Categorical>)},
    {"ops.Bernoulli", call(of_chances<Bernoulli>)},
};

}  // namespace
}  // namespace tilegrad::parity
