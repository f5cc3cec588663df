#include "tilegrad/io/loader.hpp"

#include <algorithm>
#include <atomic>
#include <future>

#include "io/bytes.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

using Rows = std::vector<std::vector<double>>;

static_assert(std::input_iterator<DataLoader::Iterator>);

/// Example i is i plus a random fraction, with the target i.
FunctionDataset noisy(std::int64_t size) {
    return {size, [](std::int64_t i) { return Example{rand({}, DType::Float64) + i, full({}, i)}; }};
}

Rows one_epoch(DataLoader& loader) {
    Rows rows;
    for (auto [x, y] : loader) rows.push_back(x.to_vector<double>());
    return rows;
}

Rows one_epoch(const LoaderOptions& options, std::int64_t size = 7) {
    DataLoader loader(TensorDataset(arange(size)), options);
    Rows rows = one_epoch(loader);
    CHECK(std::ssize(rows) == loader.size());
    return rows;
}

}  // namespace

TEST_CASE("batches come in order, the last one short") {
    CHECK(one_epoch({.batch_size = 3}) == Rows{{0, 1, 2}, {3, 4, 5}, {6}});
    CHECK(one_epoch({.batch_size = 3, .drop_last = true}) == Rows{{0, 1, 2}, {3, 4, 5}});
    CHECK(one_epoch({.batch_size = 3}, 0).empty());

    const Tensor images = randn({3, 2, 4, 5}).to(Layout::ChannelsLast);
    for (auto [x, y] : DataLoader(TensorDataset(images, arange(3)), {.batch_size = 8})) {
        CHECK(same_bits(x, images));
        CHECK(same_bits(y, arange(3)));
    }
}

TEST_CASE("shuffling depends on the seed and the epoch, and keeps every example") {
    DataLoader loader(TensorDataset(arange(50)), {.batch_size = 50, .shuffle = true, .seed = 1});
    Rows first = one_epoch(loader);
    CHECK(first != one_epoch(loader));
    CHECK(loader.epoch() == 2);
    CHECK(first != one_epoch({.batch_size = 50, .shuffle = true, .seed = 2}, 50));
    manual_seed(1);
    CHECK(first == one_epoch({.batch_size = 50, .shuffle = true}, 50));
    std::ranges::sort(first[0]);
    CHECK(first[0] == arange(50).to_vector<double>());
}

TEST_CASE("every order is about as likely") {
    DataLoader loader(TensorDataset(arange(3)), {.batch_size = 3, .shuffle = true, .seed = 0, .prefetch = 0});
    std::map<Rows, int> counts;
    for (int epoch = 0; epoch < 1200; ++epoch) ++counts[one_epoch(loader)];
    CHECK(counts.size() == 6);
    for (const auto& [order, count] : counts) CHECK(std::abs(count - 200) < 50);
}

TEST_CASE("prefetching changes neither the batches nor the loop's random numbers") {
    const RandomState before = random_state();
    DataLoader plain(noisy(20), {.batch_size = 3, .seed = 5, .prefetch = 0});
    DataLoader threaded(noisy(20), {.batch_size = 3, .seed = 5, .prefetch = 4, .workers = 3});
    const Rows first = one_epoch(plain);
    CHECK(first == one_epoch(threaded));
    CHECK(first != one_epoch(plain));
    CHECK(first[0][0] != first[0][1] - 1);
    CHECK(random_state() == before);
}

TEST_CASE("batches are made ahead of the loop, but only a few") {
    std::promise<void> third_made;
    std::atomic<int> made = 0;
    const auto make = [&](std::int64_t i) {
        if (++made == 3) third_made.set_value();
        return Example{full({}, i)};
    };
    DataLoader loader(FunctionDataset(100, make), {.prefetch = 2});
    {
        const DataLoader::Iterator first = loader.begin();
        third_made.get_future().wait();
    }
    CHECK(made == 3);
}

TEST_CASE("what a data set throws reaches the loop, at its batch") {
    const auto make = [](std::int64_t i) {
        return i == 5 ? throw std::out_of_range("five") : Example{full({}, i)};
    };
    DataLoader loader(FunctionDataset(9, make), {.batch_size = 2, .prefetch = GENERATE(0, 3)});
    CHECK_THROWS_AS(one_epoch(loader), std::out_of_range);
    CHECK(loader.batches_done() == 2);
}

TEST_CASE("a data set's ops are not recorded") {
    const Tensor weight = ones({1}).set_requires_grad();
    const Tape tape;
    DataLoader loader(FunctionDataset(1, [&](std::int64_t) { return Example{weight * 2}; }), {.prefetch = 0});
    CHECK(one_epoch(loader) == Rows{{2}});
    CHECK(tape.size() == 0);
}

TEST_CASE("a restored loader goes on where the saved one was") {
    const LoaderOptions options{.batch_size = 3, .shuffle = true, .seed = 9};
    DataLoader loader(noisy(10), options);
    Rows all;
    std::vector<NamedTensors> states;
    while (loader.epoch() < 2) {
        for (auto [x, y] : loader) {
            all.push_back(x.to_vector<double>());
            states.push_back(loader.state_dict());
        }
    }
    for (std::size_t step = 0; step < states.size(); ++step) {
        DataLoader resumed(noisy(10), {.batch_size = 3, .shuffle = true, .seed = 1});
        resumed.load_state_dict(states[step]);
        Rows rest;
        while (resumed.epoch() < 2) std::ranges::move(one_epoch(resumed), std::back_inserter(rest));
        CHECK(rest == Rows(all.begin() + step + 1, all.end()));
    }
    CHECK_FAILS(DataLoader(noisy(11), options).load_state_dict(states[0]), "dataset_size 10", "11");
    CHECK_FAILS(loader.load_state_dict({}), "epoch");
    CHECK(loader.epoch() == 2);
}

TEST_CASE("a saved epoch that could not be counted on from is refused") {
    DataLoader loader(noisy(10));
    NamedTensors state = loader.state_dict();
    state["epoch"] = from_vector<std::int64_t>({INT64_MAX}, {});
    CHECK_FAILS(loader.load_state_dict(state), "DataLoader", "epoch is 9223372036854775807");
    CHECK(loader.epoch() == 0);
}

TEST_CASE("a loop that is left early does not shorten the next") {
    DataLoader loader(TensorDataset(arange(4)), {.batch_size = 2});
    DataLoader::Iterator abandoned = loader.begin();
    CHECK(one_epoch(loader) == Rows{{0, 1}, {2, 3}});
    CHECK_FAILS(++abandoned, "another loop");
}

TEST_CASE("shards split each batch, and all take the same number of steps") {
    CHECK(one_epoch({.batch_size = 2, .shard = 0, .shards = 2}) == Rows{{0, 1}, {4, 5}});
    CHECK(one_epoch({.batch_size = 2, .shard = 1, .shards = 2}) == Rows{{2, 3}, {6}});
    CHECK(one_epoch({.batch_size = 3, .shard = 0, .shards = 2}) == Rows{{0, 1, 2}, {6}});
    CHECK(one_epoch({.batch_size = 3, .shard = 1, .shards = 2}) == Rows{{3, 4, 5}, {1}});

    const std::vector<double> whole = one_epoch({.batch_size = 4, .shuffle = true, .seed = 0})[0];
    manual_seed(77);
    CHECK(one_epoch({.batch_size = 2, .shuffle = true, .shard = 1, .shards = 2})[0] ==
          std::vector{whole[2], whole[3]});
}

TEST_CASE("bad options and unlike examples are refused") {
    CHECK_FAILS(DataLoader(noisy(1), {.batch_size = 0}), "batch_size is 0");
    CHECK_FAILS(DataLoader(noisy(1), {.workers = 0}), "prefetch");
    CHECK_FAILS(DataLoader(noisy(1), {.shard = 2, .shards = 2}), "no shard 2");
    CHECK_FAILS(TensorDataset(zeros({3, 2}), zeros({4})), "(3, 2)", "(4)");
    CHECK_FAILS(noisy(3).get(3), "no example 3");
    DataLoader ragged(FunctionDataset(2, [](std::int64_t i) { return Example{zeros({i + 2})}; }),
                      {.batch_size = 2});
    CHECK_FAILS(one_epoch(ragged), "example 1", "(3)", "example 0", "(2)");
}

TEST_CASE("an image folder has one class per folder") {
    const TemporaryFolder folder;
    for (const char* name :
         {"dog/a.png", "cat/young/b.PNG", "cat/a.png", "cat-like/a.png", "cover.png", "dog/a.txt"}) {
        write_bytes(folder / name, read_bytes(fixture("grey.png")));
    }
    const ImageFolder images(folder / "", {.transform = [](const Tensor& image) { return image[0]; }});
    CHECK(images.classes() == std::vector<std::string>{"cat", "cat-like", "dog"});
    const Batch batch = *DataLoader(images, {.batch_size = 9}).begin();
    CHECK(batch.input.shape() == Shape{4, 5, 7});
    CHECK(same_bits(batch.target, from_vector<std::int64_t>({0, 0, 1, 2}, {4})));
    CHECK_FAILS(ImageFolder(folder / "dog"), "dog", "one folder per class");
}
