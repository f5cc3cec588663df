// The messages between ranks, and the only place that calls MPI.
//
// A collective that one rank never joins would hang the rest. So each call starts with a meeting, in which all
// ranks say what they are about to do, and a rank that leaves says that too.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad::detail {

enum class Collective : std::uint64_t { Broadcast, AverageGradients, Average, Barrier, Leave };

/// What a rank says at a meeting.
struct Greeting {
    Collective call;
    std::uint64_t fingerprint = 0;  ///< Of the shapes and dtypes to be sent.
    double weight = 0;
    double value = 0;
};

class Exchange {
public:
    /// Null if this process is alone.
    static std::unique_ptr<Exchange> join(double timeout_seconds);
    Exchange(const Exchange&) = delete;
    Exchange& operator=(const Exchange&) = delete;
    ~Exchange();

    int rank() const { return rank_; }
    int size() const { return size_; }

    /// The greetings of all ranks. Fails, on every rank, unless their calls and fingerprints agree.
    std::vector<Greeting> meet(const Greeting& own);

    // The tensors below are contiguous.

    /// Overwrites `x` with rank 0's.
    void broadcast(const Tensor& x);
    /// Starts to replace `x`, which is float32 or float64, by its sum over the ranks.
    void start_sum(const Tensor& x);
    /// Waits for what `start_sum` started.
    void finish_sums();

private:
    struct Handles;

    explicit Exchange(double timeout_seconds);
    std::vector<Greeting> gather(const Greeting& own, double timeout_seconds);

    std::unique_ptr<Handles> handles_;
    double timeout_seconds_;
    int rank_ = 0;
    int size_ = 1;
    int exceptions_at_start_;
    bool broken_ = false;
};

}  // namespace tilegrad::detail
