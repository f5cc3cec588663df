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

/// How a DataLoader makes batches. Neither `prefetch` nor `workers` changes what is in them.
struct LoaderOptions {
    std::int64_t batch_size = 1;  ///< Of each shard.
    bool shuffle = false;         ///< A new order in every epoch.
    /// Decides the orders and the data set's random numbers. Empty: another for each loader, from the seed of
    /// `manual_seed`; or 0 if there are several shards, which must agree on it.
    std::optional<std::uint64_t> seed;
    bool drop_last = false;  ///< Leave out a short last batch.
    int prefetch = 2;        ///< Batches made ahead of the loop. 0: each is made when asked for, by the caller.
    int workers = 1;         ///< Threads that make them. Above 1, `get` must be safe to call from several at once.
    int shard = 0;           ///< Which of `shards` replicas this loader feeds.
    int shards = 1;          ///< Each takes its part of every `shards * batch_size` examples.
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

/// Batches of a data set: `for (auto [x, y] : loader)` is one epoch. What the data set throws reaches that loop.
///
/// Each loop starts a new epoch, except the first after `load_state_dict`, which goes on where that state was.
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
    /// Keeps its own copy of `dataset`.
    template <std::derived_from<Dataset> Data>
    explicit DataLoader(Data dataset, const LoaderOptions& options = {})
        : DataLoader(std::make_shared<const Data>(std::move(dataset)), options) {}

    /// Has each later epoch draw as many examples as there are, with replacement, and each as likely as its share
    /// of `weights`. It is PyTorch's WeightedRandomSampler. Call it before `load_state_dict`.
    void sample_by(const Tensor& weights);

    /// Starts a loop. Iterators of earlier loops may no longer be used.
    Iterator begin();
    /// What an iterator equals after the last batch.
    static std::default_sentinel_t end() { return {}; }

    /// The number of batches in an epoch. It is the same for every shard.
    std::int64_t size() const;
    /// The number of epochs that came before the one under way.
    std::int64_t epoch() const { return epoch_; }
    /// The number of batches that the loop has been given in this epoch.
    std::int64_t batches_done() const { return batches_done_; }
    /// Where the examples come from.
    const Dataset& dataset() const { return *dataset_; }

    /// Where the loader is, for a checkpoint. It is the same for every shard.
    NamedTensors state_dict() const;
    /// Goes back to a state. Fails, and changes nothing, if that is inside an epoch of other batches.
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

/// As a DataLoader, for examples of named tensors: `for (const NamedTensors& batch : loader)` is one epoch.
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

    /// `collate` makes a batch of a list of examples, on the loader's threads and with seeded random numbers.
    explicit NamedLoader(std::shared_ptr<const NamedDataset> dataset, const LoaderOptions& options = {},
                         Collate collate = stack_examples);
    /// Keeps its own copy of `dataset`.
    template <std::derived_from<NamedDataset> Data>
    explicit NamedLoader(Data dataset, const LoaderOptions& options = {}, Collate collate = stack_examples)
        : NamedLoader(std::make_shared<const Data>(std::move(dataset)), options, std::move(collate)) {}

    /// Starts a loop. `end`, `size`, `epoch`, `batches_done`, `sample_by` and the state are those of a DataLoader.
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
