#pragma once

#include <cstdint>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The whole state of a thread's random numbers. A draw depends on it alone, not on tiles or workers.
struct RandomState {
    std::uint64_t seed = 0;   ///< Chooses the stream.
    std::uint64_t draws = 0;  ///< Random tensors made since seeding.
    /// Loaders made since seeding that shuffle and have no seed of their own. Each takes another stream.
    std::uint64_t shuffled_loaders = 0;
    std::uint64_t other_loaders = 0;  ///< Likewise, of those that do not shuffle.

    friend bool operator==(const RandomState&, const RandomState&) = default;
};

/// Seeds this thread. A thread that never seeds itself derives a stream of its own from the latest seed.
void manual_seed(std::uint64_t seed);
/// This thread's state.
RandomState random_state();
/// Puts back a state from `random_state`.
void set_random_state(const RandomState& state);

/// Seeds this thread while it lives, then puts the earlier state back.
class SeedScope {
public:
    [[nodiscard]] explicit SeedScope(std::uint64_t seed) : earlier_(random_state()) {
        set_random_state({.seed = seed});
    }
    SeedScope(const SeedScope&) = delete;
    SeedScope& operator=(const SeedScope&) = delete;
    ~SeedScope();

private:
    RandomState earlier_;
};

/// Standard normal values.
Tensor randn(const Shape& shape, DType dtype = DType::Float32);
/// Uniform values in [0, 1).
Tensor rand(const Shape& shape, DType dtype = DType::Float32);
/// As `randn`, with the shape, dtype and layout of `model`.
Tensor randn_like(const Tensor& model);
/// As `rand`, with the shape, dtype and layout of `model`.
Tensor rand_like(const Tensor& model);
/// Uniform integers in [low, high).
Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, DType dtype = DType::Int64);
/// 0, ..., count - 1 in random order, as int64.
Tensor randperm(std::int64_t count);

namespace detail {

/// The next key of this thread's stream, as a 0-D int64 tensor. It is drawn by a kernel, so a replay draws anew.
Tensor next_random_key();

}  // namespace detail
}  // namespace tilegrad
