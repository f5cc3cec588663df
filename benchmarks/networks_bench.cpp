// Times one of the jobs of networks.hpp. Its name may end in /compiled or /constrained.
#include "networks.hpp"

int main(int argc, char** argv) {
    using benchmarks::Way;
    return benchmarks::run_job({argv, argv + argc}, [](const std::string& name) {
        const Way way = name.ends_with("/compiled")      ? Way::Compiled
                        : name.ends_with("/constrained") ? Way::Constrained
                                                         : Way::Eager;
        return benchmarks::network_job(way == Way::Eager ? name : name.substr(0, name.rfind('/')), 1, way);
    });
}
