#include <cmath>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/random_word.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/mpi.hpp"
#include "tilegrad/mpi/exchange.hpp"
#include "tilegrad/ops/elementwise/arithmetic.hpp"

namespace tilegrad::mpi {
namespace {

using detail::Collective;
using detail::Greeting;

std::uint64_t fingerprint_of(const Tensors& tensors, std::uint64_t hash = 0) {
    const auto mix = [&](auto number) { hash = detail::random_word(hash, static_cast<std::uint64_t>(number)); };
    for (const Tensor& tensor : tensors) {
        mix(tensor.dtype());
        mix(tensor.rank());
        for (const std::int64_t length : tensor.shape()) mix(length);
    }
    return hash;
}

/// The sum of the weights. It is checked after the meeting, so that all ranks fail together.
double total_weight(const std::vector<Greeting>& greetings) {
    double total = 0;
    for (const Greeting& greeting : greetings) {
        detail::require(std::isfinite(greeting.weight) && greeting.weight >= 0, "Replicas",
                        "a weight is {}, expected a finite value of 0 or more", greeting.weight);
        total += greeting.weight;
    }
    detail::require(total > 0, "Replicas", "every weight is 0, so there is no mean");
    return total;
}

/// The parameters that have a gradient on any rank.
Tensors used_anywhere(detail::Exchange& exchange, const Tensors& parameters) {
    std::vector<float> flags;
    for (const Tensor& parameter : parameters) flags.push_back(parameter.grad().defined() ? 1 : 0);
    const Tensor counts = from_vector(flags, {std::ssize(flags)});
    exchange.start_sum(counts);
    exchange.finish_sums();
    Tensors used;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
        if (counts.data<float>()[i] > 0) used.push_back(parameters[i]);
    }
    return used;
}

/// Parameters whose gradients travel in one message.
struct Bucket {
    DType dtype;
    Tensors parameters;
    std::int64_t elements = 0;
};

std::vector<Bucket> buckets_of(const Tensors& parameters, std::size_t bucket_bytes) {
    std::vector<Bucket> buckets;
    for (const Tensor& parameter : parameters) {
        const DType dtype = detail::compute_dtype(parameter.dtype());
        const bool fits = !buckets.empty() && buckets.back().dtype == dtype &&
                          (buckets.back().elements + parameter.numel()) * size_of(dtype) <= bucket_bytes;
        if (!fits) buckets.push_back({dtype});
        buckets.back().parameters.push_back(parameter);
        buckets.back().elements += parameter.numel();
    }
    return buckets;
}

/// The bucket's gradients end to end, times `share`. Adds the place of each to `places`.
Tensor packed(const Bucket& bucket, double share, Tensors& places) {
    Tensor message = empty({bucket.elements}, bucket.dtype);
    std::int64_t offset = 0;
    for (const Tensor& parameter : bucket.parameters) {
        const Tensor& place = places.emplace_back(
            detail::strided_view(message, parameter.shape(), detail::dense_strides(parameter.shape()), offset));
        // A rank with an empty batch has no share, and its mean loss has given it NaN.
        if (parameter.grad().defined() && share > 0) {
            place.copy_from(parameter.grad());
        } else {
            place.fill(0);
        }
        offset += parameter.numel();
    }
    return message *= share;
}

}  // namespace

Replicas::Replicas(const ReplicasOptions& options) : options_(options) {
    detail::require(options.timeout_seconds > 0, "Replicas", "timeout_seconds is {}, expected a value above 0",
                    options.timeout_seconds);
    exchange_ = detail::Exchange::join(options.timeout_seconds);
}

Replicas::~Replicas() = default;

int Replicas::rank() const { return exchange_ ? exchange_->rank() : 0; }

int Replicas::size() const { return exchange_ ? exchange_->size() : 1; }

LoaderOptions Replicas::shard(LoaderOptions options) const {
    options.shard = rank();
    options.shards = size();
    return options;
}

void Replicas::broadcast(nn::Module& model) {
    if (!exchange_) return;
    const NoGrad untracked;
    RandomState own = random_state();
    const Tensor random =
        from_vector({static_cast<std::int64_t>(own.seed), static_cast<std::int64_t>(own.draws)}, {2});
    Tensors tensors = model.parameters();
    for (const auto& [name, buffer] : model.named_buffers()) tensors.push_back(buffer);
    tensors.push_back(random);

    exchange_->meet({Collective::Broadcast, fingerprint_of(tensors)});
    for (const Tensor& tensor : tensors) {
        const Tensor message = empty(tensor.shape(), tensor.dtype());
        if (is_first()) message.copy_from(tensor);
        exchange_->broadcast(message);
        if (!is_first()) tensor.copy_from(message);
    }
    // Rank 0 keeps its stream, so its checkpoint is enough to derive all the others again.
    const auto words = random.to_vector<std::uint64_t>();
    if (is_first()) return;
    own.seed = detail::random_word(~words[0], static_cast<std::uint64_t>(rank()));
    own.draws = words[1];
    set_random_state(own);
}

void Replicas::average_gradients(const Tensors& parameters, double weight) {
    if (!exchange_) return;
    const NoGrad untracked;
    const double share =
        weight / total_weight(exchange_->meet(
                     {Collective::AverageGradients, fingerprint_of(parameters, options_.bucket_bytes), weight}));
    const Tensors used = used_anywhere(*exchange_, parameters);
    Tensors means;
    for (const Bucket& bucket : buckets_of(used, options_.bucket_bytes)) {
        exchange_->start_sum(packed(bucket, share, means));
    }
    exchange_->finish_sums();
    for (std::size_t i = 0; i < used.size(); ++i) used[i].set_grad(means[i].to(used[i].dtype()));
}

double Replicas::average(double value, double weight) {
    if (!exchange_) return value;
    const std::vector<Greeting> greetings = exchange_->meet({Collective::Average, 0, weight, value});
    double sum = 0;
    for (const Greeting& greeting : greetings) sum += greeting.weight > 0 ? greeting.weight * greeting.value : 0;
    return sum / total_weight(greetings);
}

void Replicas::barrier() {
    if (exchange_) exchange_->meet({Collective::Barrier});
}

}  // namespace tilegrad::mpi
