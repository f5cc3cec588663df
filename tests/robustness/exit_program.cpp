// Uses the library in the destructors that run as threads and the program end. A wrong result ends it with a
// failure; a use of something that is already destroyed shows under the sanitizers.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <thread>

#include "robustness/trainer.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

std::string trained() {
    const NoGrad apart_from_other_tapes;
    const DeviceScope scope(Device({.workers = 2}));
    Trainer trainer(1);
    trainer.step();
    return bits_of(trainer.state());
}

std::string expected;

struct TrainsAtItsEnd {
    ~TrainsAtItsEnd() {  // NOLINT(bugprone-exception-escape): that would fail the test, as it should
        if (trained() == expected) return;
        std::puts("a destructor got other bits");
        std::fflush(stdout);
        std::_Exit(1);
    }
};

// These are older than any of the library's own statics, so they are destroyed later.
const TrainsAtItsEnd last;
std::optional<Trainer> trainer;
std::optional<Program> program;
std::optional<Tape> tape;
Tensor recorded;
std::optional<DataLoader> loader;
DataLoader::Iterator in_mid_epoch;

Example resized_example(std::int64_t index) {
    return {interpolate(ones({1, 1, 2 + index % 300}), {.size = {4}, .mode = Interpolation::Linear})};
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
    expected = trained();
    std::thread([] {
        thread_local const TrainsAtItsEnd older_than_the_threads_caches;
        trained();
    }).join();

    trainer.emplace(2);
    program.emplace(trainer->captured());
    program->run(trainer->batch);
    tape.emplace();
    recorded = trainer->model(trainer->batch.at("x"));
    // Its threads are still at work while the program exits.
    loader.emplace(FunctionDataset(100'000, resized_example), LoaderOptions{.prefetch = 100'000, .workers = 2});
    in_mid_epoch = loader->begin();
}
