// Iterating over a data set in batches:
//
//     DataLoader loader(TensorDataset(randn({512, 16}), randn({512, 1})), {.batch_size = 32, .shuffle = true});
//     for (int epoch = 0; epoch < 10; ++epoch) {
//         for (auto [x, y] : loader) std::cout << x.shape() << '\n';  // (32, 16)
//     }
#pragma once

#include <concepts>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>

#include "tilegrad/io/collate.hpp"
#include "tilegrad/io/dataset.hpp"

namespace tilegrad {

/// Options for a `DataLoader` or a `NamedLoader`. The batches do not depend on `prefetch` or `workers`.
struct LoaderOptions {
    std::int64_t batch_size = 1;  ///< The number of examples in a batch, per shard.
    bool shuffle = false;         ///< Shuffles the examples anew in every epoch.
    /// Seeds the shuffling and the random numbers in the data set's `get`. By default, each loader derives a
    /// different seed from `manual_seed`. With several shards the default is 0, because all must use the same seed.
    std::optional<std::uint64_t> seed;
    bool drop_last = false;  ///< Drops the last batch if it is incomplete.
    /// How many batches are prepared in advance. With 0, each is made on demand on the calling thread.
    int prefetch = 2;
    /// The number of threads that make batches. Above 1, the data set's `get` must be thread-safe.
    int workers = 1;
    int shard = 0;   ///< The index of the shard that this loader yields, for data-parallel training.
    int shards = 1;  ///< The number of shards. Each takes its own part of every `shards * batch_size` examples.
};

namespace detail {
class Prefetcher;
struct EpochPlan;

/// What the threads of either kind of loader make.
struct LoadedBatch : Batch {
    NamedTensors named;
};
}  // namespace detail

class NamedLoader;

/// Yields batches of a data set. One range-based `for` loop over it is one epoch. Exceptions from the data set are
/// rethrown in that loop.
///
/// Every loop starts a new epoch, except the first one after `load_state_dict`, which resumes at the saved
/// position.
class DataLoader {
public:
    /// An input iterator over the batches of one loop.
    class Iterator {
    public:
        /// @cond
        using value_type = Batch;
        using difference_type = std::ptrdiff_t;

        const Batch& operator*() const { return batch_; }
        const Batch* operator->() const { return &batch_; }
        Iterator& operator++();
        void operator++(int) { ++*this; }
        bool operator==(std::default_sentinel_t /*end*/) const { return plan_ == nullptr; }
        /// @endcond

    private:
        friend class DataLoader;
        friend class NamedLoader;

        DataLoader* loader_ = nullptr;
        std::uint64_t loop_ = 0;
        std::shared_ptr<const detail::EpochPlan> plan_;
        std::shared_ptr<detail::Prefetcher> prefetcher_;
        detail::LoadedBatch batch_;
    };

    explicit DataLoader(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options = {});
    /// Makes a loader that owns a copy of `dataset`.
    template <std::derived_from<Dataset> Data>
    explicit DataLoader(Data dataset, const LoaderOptions& options = {})
        : DataLoader(std::make_shared<const Data>(std::move(dataset)), options) {}

    /// Makes later epochs draw examples with replacement, with probabilities proportional to `weights`: PyTorch's
    /// `WeightedRandomSampler`. An epoch still has as many examples as the data set. Call it before
    /// `load_state_dict`.
    void sample_by(const Tensor& weights);

    /// Starts a loop, and invalidates the iterators of earlier loops.
    Iterator begin();
    /// The sentinel that ends a loop.
    static std::default_sentinel_t end() { return {}; }

    /// The number of batches in an epoch. It is the same for every shard.
    std::int64_t size() const;
    /// The index of the current epoch, from 0.
    std::int64_t epoch() const { return epoch_; }
    /// The number of batches yielded so far in this epoch.
    std::int64_t batches_done() const { return batches_done_; }
    /// The data set.
    const Dataset& dataset() const { return *dataset_; }

    /// The loader's position, for a checkpoint. It is the same for every shard.
    NamedTensors state_dict() const;
    /// Restores a saved position. If that is in the middle of an epoch, the data set's size, the examples per step
    /// and the kind of shuffling must match; otherwise it throws and changes nothing.
    void load_state_dict(const NamedTensors& state);

private:
    friend class NamedLoader;
    friend struct detail::EpochPlan;

    std::shared_ptr<const Dataset> dataset_;
    std::shared_ptr<const NamedDataset> named_;  ///< If set, `dataset_` only counts its examples.
    Collate collate_;
    std::vector<double> running_weights_;
    LoaderOptions options_;
    std::int64_t epoch_ = 0;
    std::int64_t batches_done_ = 0;
    std::uint64_t loop_ = 0;  ///< Goes up whenever earlier iterators must stop.
    bool resuming_ = false;
    bool may_repeat_ = false;  ///< An earlier loader may have had the same orders.
};

/// A `DataLoader` for a `NamedDataset`: `for (const NamedTensors& batch : loader)` is one epoch.
class NamedLoader : private DataLoader {
public:
    /// An input iterator over the batches of one loop.
    class Iterator {
    public:
        /// @cond
        using value_type = NamedTensors;
        using difference_type = std::ptrdiff_t;

        const NamedTensors& operator*() const { return place_.batch_.named; }
        const NamedTensors* operator->() const { return &**this; }
        Iterator& operator++() {
            ++place_;
            return *this;
        }
        void operator++(int) { ++*this; }
        bool operator==(std::default_sentinel_t end) const { return place_ == end; }
        /// @endcond

    private:
        friend class NamedLoader;
        DataLoader::Iterator place_;
    };

    /// `collate` combines examples into a batch. It runs on the loader's threads, with a seeded random number
    /// generator.
    explicit NamedLoader(std::shared_ptr<const NamedDataset> dataset, const LoaderOptions& options = {},
                         Collate collate = stack_examples);
    /// Makes a loader that owns a copy of `dataset`.
    template <std::derived_from<NamedDataset> Data>
    explicit NamedLoader(Data dataset, const LoaderOptions& options = {}, Collate collate = stack_examples)
        : NamedLoader(std::make_shared<const Data>(std::move(dataset)), options, std::move(collate)) {}

    /// Starts a loop. `end`, `size`, `epoch`, `batches_done`, `sample_by`, `state_dict` and `load_state_dict` work
    /// as in `DataLoader`.
    Iterator begin();
    using DataLoader::batches_done;
    using DataLoader::end;
    using DataLoader::epoch;
    using DataLoader::load_state_dict;
    using DataLoader::sample_by;
    using DataLoader::size;
    using DataLoader::state_dict;
};

}  // namespace tilegrad
