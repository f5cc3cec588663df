// failing_rank WAY: rank 1 goes wrong in that way while rank 0 trains on.
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <tilegrad/framework/creation.hpp>
#include <tilegrad/mpi.hpp>

namespace tg = tilegrad;

int main(int argc, char** argv) try {
    const std::string way = argc == 2 ? argv[1] : "";
    tg::mpi::Replicas replicas({.timeout_seconds = way == "stalls" ? 0.5 : 600});
    replicas.barrier();
    const bool at_fault = replicas.rank() == 1;
    if (at_fault && way == "throws") throw tg::Error("the disk is full");
    if (at_fault && way == "returns") return 0;
    if (at_fault && way == "exits") std::exit(3);
    if (at_fault && way == "stalls") pause();
    if (at_fault && way == "strays") replicas.barrier();
    replicas.average_gradients({tg::zeros({at_fault && way == "differs" ? 4 : 5})});
} catch (const std::exception& error) {
    std::cerr << std::string(error.what()) + '\n';
    return 1;
}
