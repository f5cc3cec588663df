// Data-parallel training: one process per replica, started by mpirun. Link the CMake target tilegrad::mpi.
#pragma once

#include <cstddef>
#include <memory>

#include "tilegrad/io/loader.hpp"
#include "tilegrad/nn/module.hpp"

namespace tilegrad::detail {
class Exchange;
}

namespace tilegrad::mpi {

/// How replicas talk to each other.
struct ReplicasOptions {
    std::size_t bucket_bytes = 4 << 20;  ///< Gradients travel in messages of about this size.
    double timeout_seconds = 1800;       ///< The longest wait for the other ranks to reach a call.
};

/// This process's part in a job. Without a launcher such as mpirun it is the only replica, and MPI is not started.
///
/// Every rank must make the same calls in the same order, on one thread. If one does not, or fails, the job ends
/// with a message that says which.
class Replicas {
public:
    explicit Replicas(const ReplicasOptions& options = {});
    Replicas(const Replicas&) = delete;
    Replicas& operator=(const Replicas&) = delete;
    /// Waits for the other ranks, unless an exception is leaving.
    ~Replicas();

    /// This replica's number, from 0.
    int rank() const;
    /// The number of replicas.
    int size() const;
    /// Whether this is rank 0, which should be the one to print and to write files.
    bool is_first() const { return rank() == 0; }

    /// `options`, changed to load this replica's share of every step's examples. `batch_size` is that share's.
    LoaderOptions shard(LoaderOptions options) const;

    /// Gives every replica rank 0's parameters and buffers, and random numbers of its own that derive from rank
    /// 0's. Call it before the first step, after any checkpoint is loaded.
    void broadcast(nn::Module& model);

    /// Replaces each gradient by its mean over the replicas. `weight` is this replica's part in the mean: pass its
    /// batch's size where those can differ. A gradient that only some replicas have counts as zeros in the others.
    /// Inside a Program, all must have the same ones.
    void average_gradients(const Tensors& parameters, double weight = 1);

    /// The weighted mean of a number, such as the loss, over the replicas.
    double average(double value, double weight = 1);

    /// Returns when every replica has called it.
    void barrier();

private:
    ReplicasOptions options_;
    std::shared_ptr<detail::Exchange> exchange_;  ///< Null for a lone replica.
};

}  // namespace tilegrad::mpi
