#include "tilegrad/io/loader.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>

#include "tilegrad/autograd/autocast.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/device/device.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/random_word.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/framework/warn.hpp"
#include "tilegrad/io/prefetcher.hpp"

namespace tilegrad {
namespace {

using detail::require;

constexpr std::string_view loader_name = "DataLoader";
constexpr int max_workers = 1024;

std::string describe(const Tensor& x) {
    return x.defined() ? fmt::format("{} {}", to_string(x.dtype()), to_string(x.shape())) : "an undefined tensor";
}

/// Copies `x` into a row of `stacked`, which has one for each of `indices`. The first decides shape and dtype.
void put_row(Tensor& stacked, std::int64_t row, std::span<const std::int64_t> indices, const Tensor& x,
             std::string_view role) {
    if (row == 0 && x.defined()) {
        Shape shape = x.shape();
        shape.insert(shape.begin(), std::ssize(indices));
        stacked = detail::new_tensor(loader_name, shape, x.dtype());
    }
    if (!stacked.defined() && !x.defined()) return;
    const Tensor place = stacked.defined() ? stacked[row] : Tensor();
    if (!x.defined() || !place.defined() || x.dtype() != place.dtype() || x.shape() != place.shape()) {
        detail::fail(loader_name,
                     "the {} of example {} is {}, but that of example {} is {}; a batch needs them alike", role,
                     indices[row], describe(x), indices[0], describe(place));
    }
    detail::copy(loader_name, x, place);
}

/// The first loader of each kind since seeding takes the seed itself, and each later one another.
std::uint64_t next_seed(bool shuffles) {
    RandomState state = random_state();
    const std::uint64_t earlier = (shuffles ? state.shuffled_loaders : state.other_loaders)++;
    set_random_state(state);
    return earlier == 0 ? state.seed : detail::random_word(~state.seed, 2 * earlier + (shuffles ? 1 : 0));
}

/// Shards must agree on a seed, so without one of their own they cannot take a new one for each loader.
void warn_if_repeated(const LoaderOptions& options, std::int64_t examples) {
    static constinit thread_local std::array<std::int64_t, 4> last{};
    const std::array<std::int64_t, 4> now{options.shard, options.shards, examples,
                                          static_cast<std::int64_t>(random_state().seed)};
    if (std::exchange(last, now) != now) return;
    detail::warn(
        loader_name,
        "this shuffled shard has no seed, so it repeats the order of the loader before it. Keep one loader "
        "for all epochs, or give each its own seed, the same on every replica");
}

std::vector<double> running_sums(const Tensor& weights, std::int64_t examples) {
    require(weights.shape() == Shape{examples}, loader_name,
            "the weights have shape {}; expected ({}), one for each example. For weights by class, give "
            "weights[labels]",
            weights.shape(), examples);
    std::vector<double> sums = weights.to_vector<double>();
    const bool are_shares = std::ranges::all_of(sums, [](double weight) { return weight >= 0; });
    std::partial_sum(sums.begin(), sums.end(), sums.begin());
    require(are_shares && (sums.empty() || std::isnormal(sums.back())), loader_name,
            "expected finite weights of 0 or more, of which some are above 0");
    return sums;
}

std::shared_ptr<const Dataset> counting(const NamedDataset* dataset) {
    require(dataset != nullptr, "NamedLoader", "the data set is a null pointer");
    return std::make_shared<FunctionDataset>(dataset->size(), [](std::int64_t /*index*/) { return Example(); });
}

}  // namespace

/// Everything that decides the batches of one epoch, so that any thread can make any of them.
struct detail::EpochPlan {
    std::shared_ptr<const Dataset> dataset;
    LoaderOptions options;
    std::uint64_t key;
    std::vector<std::int64_t> order;
    Device device{{.workers = 1}};  ///< The other cores are for training.

    std::shared_ptr<const NamedDataset> named;
    Collate collate;
    bool is_weighted;

    explicit EpochPlan(const DataLoader& loader)
        : dataset(loader.dataset_),
          options(loader.options_),
          key(random_word(random_word(*options.seed, std::uint64_t{0}), static_cast<std::uint64_t>(loader.epoch_))),
          order(static_cast<std::size_t>(dataset->size())),
          named(loader.named_),
          collate(loader.collate_),
          is_weighted(!loader.running_weights_.empty()) {
        if (is_weighted) {
            const std::vector<double>& sums = loader.running_weights_;
            for (std::uint64_t i = 0; i < order.size(); ++i) {
                // A share in (0, 1] never picks a weight of 0.
                const double share = static_cast<double>((random_word(~key, i) >> 11U) + 1) * 0x1p-53;
                order[i] = std::ranges::lower_bound(sums, share * sums.back()) - sums.begin();
            }
            return;
        }
        std::iota(order.begin(), order.end(), 0);
        if (!options.shuffle) return;
        // Not std::shuffle, whose orders differ between standard libraries.
        for (std::uint64_t left = order.size(); left > 1; --left) {
            std::swap(order[left - 1], order[random_word(~key, left) % left]);
        }
    }

    /// This shard's part of a batch. One that the last batch leaves with nothing repeats an example, so that all
    /// shards take the same number of steps.
    std::span<const std::int64_t> indices(std::int64_t batch) const {
        const std::int64_t first = batch * options.batch_size * options.shards;
        const std::int64_t count = std::min(options.batch_size * options.shards, std::ssize(order) - first);
        const std::int64_t begin = first + ceil_div(count * options.shard, options.shards);
        const std::int64_t end = first + ceil_div(count * (options.shard + 1), options.shards);
        if (begin == end) return {order.data() + options.shard % std::ssize(order), 1};
        return {order.data() + begin, order.data() + end};
    }

    /// The seed of a row of a batch. An example that weights draw twice gets other random numbers each time.
    std::uint64_t seed_of(const std::int64_t& row) const {
        return random_word(key, static_cast<std::uint64_t>(is_weighted ? &row - order.data() : row));
    }

    NamedTensors make_named(std::span<const std::int64_t> rows) const {
        std::vector<NamedTensors> examples;
        for (const std::int64_t& row : rows) {
            const SeedScope seeded(seed_of(row));
            examples.push_back(named->get(row));
        }
        const SeedScope seeded(~seed_of(rows[0]));
        return collate(examples);
    }

    LoadedBatch make(std::int64_t number) const {
        const NoGrad unrecorded;
        const Autocast exact(std::nullopt);
        const DeviceScope one_worker(device);
        const std::span<const std::int64_t> rows = indices(number);
        if (named != nullptr) return {{}, make_named(rows)};
        LoadedBatch batch;
        for (std::int64_t row = 0; row < std::ssize(rows); ++row) {
            const SeedScope seeded(seed_of(rows[row]));
            const Example example = dataset->get(rows[row]);
            require(example.input.defined(), loader_name, "the input of example {} is undefined", rows[row]);
            put_row(batch.input, row, rows, example.input, "input");
            put_row(batch.target, row, rows, example.target, "target");
        }
        return batch;
    }
};

DataLoader::DataLoader(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options)
    : dataset_(std::move(dataset)), options_(options) {
    require(dataset_ != nullptr, loader_name, "the data set is a null pointer");
    require(dataset_->size() >= 0, loader_name, "the data set's size is {}; expected 0 or more", dataset_->size());
    require(options.shard >= 0 && options.shard < options.shards, loader_name,
            "there is no shard {} among {}; they count from 0", options.shard, options.shards);
    require(options.batch_size >= 1 && options.batch_size <= detail::max_elements / options.shards, loader_name,
            "batch_size is {}; expected 1 to {}", options.batch_size, detail::max_elements / options.shards);
    require(options.prefetch >= 0, loader_name, "prefetch is {}; expected 0 or more", options.prefetch);
    require(options.workers >= 1 && options.workers <= max_workers, loader_name,
            "workers is {}; expected 1 to {}. To load on the loop's own thread, set prefetch to 0", options.workers,
            max_workers);
    may_repeat_ = !options.seed && options.shards > 1;
    if (!options.seed) options_.seed = options.shards == 1 ? next_seed(options.shuffle) : 0;
}

void DataLoader::sample_by(const Tensor& weights) {
    running_weights_ = running_sums(weights, dataset_->size());
    options_.shuffle = true;
}

std::int64_t DataLoader::size() const {
    const std::int64_t round = options_.batch_size * options_.shards;
    return options_.drop_last ? dataset_->size() / round : detail::ceil_div(dataset_->size(), round);
}

DataLoader::Iterator DataLoader::begin() {
    if (may_repeat_ && options_.shuffle && loop_ == 0) warn_if_repeated(options_, dataset_->size());
    const bool left_early = !resuming_ && batches_done_ > 0;
    if (left_early) {
        ++epoch_;
        batches_done_ = 0;
    }
    Iterator iterator;
    iterator.loader_ = this;
    iterator.loop_ = ++loop_;
    iterator.plan_ = std::make_shared<const detail::EpochPlan>(*this);
    if (options_.prefetch > 0) {
        iterator.prefetcher_ = std::make_shared<detail::Prefetcher>(
            [plan = iterator.plan_](std::int64_t number) { return plan->make(number); }, batches_done_, size(),
            std::max(options_.prefetch, options_.workers), options_.workers);
    }
    ++iterator;
    resuming_ = false;
    return iterator;
}

DataLoader::Iterator& DataLoader::Iterator::operator++() {
    require(plan_ != nullptr, loader_name, "this loop has already ended");
    require(loop_ == loader_->loop_, loader_name,
            "another loop or load_state_dict has taken over this loader; give each loop a loader of its own");
    batch_ = {};
    if (loader_->batches_done_ == loader_->size()) {
        ++loader_->epoch_;
        loader_->batches_done_ = 0;
        ++loader_->loop_;
        *this = Iterator();
        return *this;
    }
    // A batch that throws ends the loop, and does not count as done.
    const std::shared_ptr<const detail::EpochPlan> plan = std::move(plan_);
    batch_ = prefetcher_ != nullptr ? prefetcher_->take() : plan->make(loader_->batches_done_);
    plan_ = plan;
    ++loader_->batches_done_;
    return *this;
}

NamedTensors DataLoader::state_dict() const {
    const auto scalar = [](std::int64_t value) { return from_vector({value}, {}); };
    return {{"epoch", scalar(epoch_)},
            {"batches_done", scalar(batches_done_)},
            {"seed", scalar(static_cast<std::int64_t>(*options_.seed))},
            {"dataset_size", scalar(dataset_->size())},
            {"examples_per_step", scalar(options_.batch_size * options_.shards)},
            {"shuffle", scalar(!running_weights_.empty() ? 2 : (options_.shuffle ? 1 : 0))}};
}

void DataLoader::load_state_dict(const NamedTensors& state) {
    const auto value = [](const NamedTensors& values, const std::string& key) {
        const auto found = values.find(key);
        require(found != values.end() && found->second.defined() && found->second.numel() == 1, loader_name,
                "the state has no number '{}'", key);
        return found->second.item<std::int64_t>();
    };
    const std::int64_t epoch = value(state, "epoch");
    const std::int64_t batches_done = value(state, "batches_done");
    const std::int64_t seed = value(state, "seed");
    // Between epochs any loader can go on; inside one, a position means something only for the same batches.
    const NamedTensors own = state_dict();
    require((value(state, "shuffle") == 2) != running_weights_.empty() || batches_done == 0, loader_name,
            "the state was saved inside an epoch, and only one of the two loaders has weights from sample_by");
    for (const char* key : {"dataset_size", "examples_per_step", "shuffle"}) {
        require(value(state, key) == value(own, key) || batches_done == 0, loader_name,
                "the state was saved inside an epoch with {} {}, but this loader has {}", key, value(state, key),
                value(own, key));
    }
    require(epoch >= 0 && epoch <= detail::max_elements, loader_name, "the saved epoch is {}; expected 0 to 2^48",
            epoch);
    require(batches_done >= 0 && batches_done <= size(), loader_name,
            "the state is at batch {} of epoch {}, but epochs have {} batches", batches_done, epoch, size());
    epoch_ = epoch;
    batches_done_ = batches_done;
    options_.seed = static_cast<std::uint64_t>(seed);
    resuming_ = true;
    ++loop_;
}

NamedLoader::NamedLoader(std::shared_ptr<const NamedDataset> dataset, const LoaderOptions& options, Collate collate)
    : DataLoader(counting(dataset.get()), options) {
    require(collate != nullptr, "NamedLoader", "the collate function is empty");
    named_ = std::move(dataset);
    collate_ = std::move(collate);
}

NamedLoader::Iterator NamedLoader::begin() {
    Iterator iterator;
    iterator.place_ = DataLoader::begin();
    return iterator;
}

}  // namespace tilegrad
