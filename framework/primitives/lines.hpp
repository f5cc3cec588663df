#pragma once

#include <cstdint>

namespace tilegrad::detail::primitive {

/// Work along axis 1 of operands with the axes (outer, length, inner), which are dense in that order. The first
/// input gives the shape and the dtype, and the others broadcast to it.
struct Lines {
    /// Inputs; outputs. One with a ? may be an empty handle.
    enum class Kind {
        // These hold whole lines at once, so a back end may support them only up to some length.
        Softmax,               ///< x; y.
        SoftmaxGradient,       ///< y, dy; dx.
        LogSoftmax,            ///< x; y.
        LogSoftmaxGradient,    ///< y, dy; dx.
        LayerNorm,             ///< x, weight?, bias?; y.
        LayerNormGradient,     ///< x, weight?, dy; dx, dy times the normalized x?.
        CrossEntropy,          ///< logits, labels, class weights?; losses, the labels' weights.
        CrossEntropyGradient,  ///< logits, labels, class weights?, dy of each line; dx.

        Extreme,        ///< x; the first largest or smallest of each line, its position.
        Sort,           ///< x; the positions of the first elements in sorted order. NaN is the largest.
        CumulativeSum,  ///< x; y.
        Search,  ///< sorted lines, values; the first position that is not below each, or above it if `largest`.
                 ///< Inner is 1.

        // These take float64, and but for the last also int64.
        CumulativeProduct,  ///< x; y.
        Recurrence,  ///< terms, factors; y[i] = terms[i] + factors[i] * y[i - 1], where a 0 wins in a product.
        CumulativeLogSumExp,  ///< x; y.
    };

    // Each kind reads only its own options.
    Kind kind;
    bool zero_if_masked = false;
    bool centered = true;
    bool largest = false;
    double eps = 0;
    double label_smoothing = 0;
    std::int64_t ignore_index = 0;

    friend bool operator==(const Lines&, const Lines&) = default;
};

}  // namespace tilegrad::detail::primitive
