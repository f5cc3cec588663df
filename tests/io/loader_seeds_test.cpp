// Loaders that have no seed of their own.
#include "support/warnings.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

/// The one batch of a new loader: the examples' positions, and a random number for each.
Batch first_epoch(LoaderOptions options) {
    options.batch_size = 20;
    const auto example = [](std::int64_t i) { return Example{full({}, i), rand({})}; };
    return *DataLoader(FunctionDataset(20, example), options).begin();
}

}  // namespace

TEST_CASE("each loader has orders and random numbers of its own, and the first has the seed's") {
    const bool shuffle = GENERATE(true, false);
    manual_seed(5);
    first_epoch({.shuffle = !shuffle});
    const Batch seeded = first_epoch({.shuffle = shuffle, .seed = 5});
    const Batch first = first_epoch({.shuffle = shuffle});
    const Batch second = first_epoch({.shuffle = shuffle});
    CHECK(same_bits(first.input, seeded.input));
    CHECK(same_bits(first.target, seeded.target));
    CHECK(static_cast<bool>(same_bits(second.input, first.input)) == !shuffle);
    CHECK_FALSE(close(sum(second.target), sum(first.target), 1e-4));
    CHECK(random_state().draws == 0);
    manual_seed(5);
    CHECK(same_bits(first_epoch({.shuffle = shuffle}).target, first.target));
    CHECK(same_bits(first_epoch({.shuffle = shuffle}).target, second.target));
}

TEST_CASE("a run that makes a loader for each epoch resumes") {
    const TemporaryFolder folder;
    const Checkpoint checkpoint(folder / "run.safetensors");
    manual_seed(5);
    first_epoch({.shuffle = true});
    checkpoint.save();
    const Batch expected = first_epoch({.shuffle = true});
    manual_seed(5);
    checkpoint.load();
    CHECK(same_bits(first_epoch({.shuffle = true}).input, expected.input));
}

TEST_CASE("a shard that is made again warns that it repeats its order") {
    first_epoch({.shuffle = true, .shard = 0, .shards = 2});
    first_epoch({.shuffle = true, .shard = 1, .shards = 2});
    CHECK_WARNS(first_epoch({.shuffle = true, .shard = 1, .shards = 2}), "DataLoader", "repeats the order", "seed");
    CHECK(first_epoch({.shuffle = true, .seed = 1, .shard = 1, .shards = 2}).input.numel() == 10);
}
