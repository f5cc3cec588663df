#pragma once

#include <cstdint>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// The complete state of a thread's random number generator. Random values depend only on this state, and not on
/// the number of tiles or workers.
struct RandomState {
    std::uint64_t seed = 0;   ///< The seed.
    std::uint64_t draws = 0;  ///< The number of random tensors made since seeding.
    /// The number of shuffling data loaders made since seeding without a seed of their own. It gives each a
    /// different seed.
    std::uint64_t shuffled_loaders = 0;
    std::uint64_t other_loaders = 0;  ///< The same count for loaders that do not shuffle.

    friend bool operator==(const RandomState&, const RandomState&) = default;
};

/// Seeds this thread's random number generator. A thread that never calls this gets its own sequence, derived from
/// the latest seed that any thread has set.
void manual_seed(std::uint64_t seed);
/// Returns the state of this thread's random number generator.
RandomState random_state();
/// Restores a state that `random_state` returned.
void set_random_state(const RandomState& state);

/// Seeds this thread's random number generator, and restores its previous state at the end of the scope.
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

/// Random values from the standard normal distribution.
Tensor randn(const Shape& shape, DType dtype = DType::Float32);
/// Random values from the uniform distribution on [0, 1).
Tensor rand(const Shape& shape, DType dtype = DType::Float32);
/// `randn` with the shape, dtype and layout of `model`.
Tensor randn_like(const Tensor& model);
/// `rand` with the shape, dtype and layout of `model`.
Tensor rand_like(const Tensor& model);
/// Random integers, uniform in [low, high).
Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, DType dtype = DType::Int64);
/// A random permutation of 0, ..., count - 1, as int64.
Tensor randperm(std::int64_t count);

namespace detail {

/// The next key of this thread's stream, as a 0-D int64 tensor. It is drawn by a kernel, so a replay draws anew.
Tensor next_random_key();

}  // namespace detail
}  // namespace tilegrad
