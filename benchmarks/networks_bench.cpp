// Times one of the jobs of networks.hpp.
#include "networks.hpp"

int main(int argc, char** argv) {
    return benchmarks::run_job({argv, argv + argc},
                               [](const std::string& name) { return benchmarks::network_job(name); });
}
