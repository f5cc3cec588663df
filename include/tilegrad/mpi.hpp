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

/// Options for `Replicas`.
struct ReplicasOptions {
    std::size_t bucket_bytes = 4 << 20;  ///< Gradients are sent in messages of about this size.
    double timeout_seconds = 1800;       ///< How long a collective call waits for the other ranks.
};

/// This process's membership in a data-parallel job, in the role of PyTorch's `DistributedDataParallel`. Without a
/// launcher such as mpirun, there is one replica and MPI is not initialized.
///
/// Every rank must make the same calls in the same order, from one thread. If a rank does not, or fails, the job
/// ends with a message that names it.
class Replicas {
public:
    explicit Replicas(const ReplicasOptions& options = {});
    Replicas(const Replicas&) = delete;
    Replicas& operator=(const Replicas&) = delete;
    /// Waits for the other ranks, unless an exception is propagating.
    ~Replicas();

    /// This replica's rank, from 0 to `size() - 1`.
    int rank() const;
    /// The number of replicas.
    int size() const;
    /// Whether this is rank 0, which should be the one to print and to write files.
    bool is_first() const { return rank() == 0; }

    /// Returns `options` set up to load this replica's part of each step's examples. `batch_size` is per replica.
    LoaderOptions shard(LoaderOptions options) const;

    /// Copies rank 0's parameters and buffers to every replica, and gives each replica its own random sequence,
    /// derived from rank 0's. Call it before the first step, and after loading any checkpoint.
    void broadcast(nn::Module& model);

    /// Replaces each gradient by its weighted mean over the replicas. If their batch sizes can differ, pass this
    /// replica's batch size as `weight`. A gradient that is missing on some replicas counts as zeros there, but
    /// inside a `Program` all replicas must have the same gradients.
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
