// Turns a fuzzer's bytes into arguments. Most are small and fit one another, so that calls get past their first
// check; the rest are the values at which arithmetic breaks.
#pragma once

#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::fuzzing {

/// Reads choices off the front of its bytes. Once they run out, each choice is the plainest one.
class Choices {
public:
    explicit Choices(std::string_view bytes) : unread_(bytes) {}

    /// From 0 to `bound` - 1, for a `bound` of up to 256.
    std::size_t below(std::size_t bound);
    /// True once in `times`.
    bool one_in(std::size_t times) { return below(times) == times - 1; }
    template <class List>
    auto among(const List& list) {
        return *std::next(std::begin(list), below(std::size(list)));
    }

    /// Chooses how often later numbers are odd ones, and tensors empty.
    void choose_odds();

    std::int64_t integer();
    double real();
    DType dtype();
    Ints integers();
    Reals reals();
    /// A small tensor of any dtype and layout, whose shape often follows from those before it.
    Tensor tensor();
    /// Values for a given shape.
    Tensor tensor(const Shape& shape, DType dtype);

private:
    template <class T>
    T raw();
    std::size_t list_length();
    Shape fresh_shape();
    Shape related_shape();

    std::string_view unread_;
    std::vector<Shape> shapes_;
    std::size_t odd_numbers_ = 32;  ///< Of 256.
    std::size_t empty_once_in_ = 32;
    std::int64_t last_odd_ = INT32_MAX;
};

/// Whether `x` is quick to work on. A broadcast view can be huge at no cost, until it is read.
inline bool is_small(const Tensor& x) { return x.numel() <= 1 << 14; }

}  // namespace tilegrad::fuzzing
