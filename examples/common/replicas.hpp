// tg::mpi::Replicas where the build has MPI, and else what it amounts to for one process.
#pragma once

#ifdef TILEGRAD_WITH_MPI

#include <tilegrad/mpi.hpp>

namespace examples {
using Replicas = tilegrad::mpi::Replicas;
}

#else

#include <cstdlib>
#include <tilegrad/tilegrad.hpp>

namespace examples {

struct Replicas {
    Replicas() {
        // Each process would train alone, and all would write the same files.
        if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMI_SIZE") != nullptr) {
            throw tilegrad::Error("this program was built without MPI; install libopenmpi-dev and build again");
        }
    }

    static int size() { return 1; }
    static bool is_first() { return true; }
    static tilegrad::LoaderOptions shard(const tilegrad::LoaderOptions& options) { return options; }
    static void broadcast(tilegrad::nn::Module& /*model*/) {}
    static void average_gradients(const tilegrad::Tensors& /*parameters*/, double /*weight*/) {}
    static double average(double value, double /*weight*/) { return value; }
};

}  // namespace examples

#endif
