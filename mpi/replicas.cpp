#include <cmath>

#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/random_word.hpp"
#include "tilegrad/framework/record/trace.hpp"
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

/// How a rank opens an average of gradients.
struct Opening {
    Greeting greeting;
    std::vector<float> has_gradient;  ///< By parameter.

    /// Meets the other ranks, and returns this one's share. `has_gradient` becomes the number of ranks that do.
    double meet(detail::Exchange& exchange) {
        const double share = greeting.weight / total_weight(exchange.meet(greeting));
        const Tensor counts = from_vector(has_gradient, {std::ssize(has_gradient)});
        exchange.start_sum(counts);
        exchange.finish_sums();
        has_gradient = counts.to_vector<float>();
        return share;
    }
};

/// Has each run of the Program that is being traced call `action` on its own thread, with a view of `x`.
void in_each_run(const std::shared_ptr<detail::Exchange>& exchange, const Tensor& x,
                 std::function<void(detail::Exchange&, const View&)> action) {
    // MPI reads the host's memory, and a message need not fit into a tile.
    const DeviceScope host((Device()));
    launch({.name = "replicas", .space = {Axis::whole(x.defined() ? x.numel() : 1)}, .operands = {updates(x)}},
           [alive = std::weak_ptr(exchange), action = std::move(action)](const Block& block) {
               const std::shared_ptr<detail::Exchange> own = alive.lock();
               detail::require(own != nullptr, "Replicas", "a Program that uses them runs after their end");
               action(*own, block.views[0]);
           });
}

/// The share that each run will find. Tracing sends nothing, since another rank may have its program already.
Tensor traced_share(const std::shared_ptr<detail::Exchange>& exchange, const Opening& own) {
    Tensor share = empty({}, DType::Float64);
    in_each_run(exchange, share, [own](detail::Exchange& others, const View& result) {
        Opening all = own;
        *result.data<double>() = all.meet(others);
        for (std::size_t i = 0; i < own.has_gradient.size(); ++i) {
            detail::require(
                all.has_gradient[i] == 0 || own.has_gradient[i] > 0, "Replicas",
                "parameter {} has a gradient on another rank, but none in the Program of rank {}. Use it "
                "on every rank, or call average_gradients between the runs",
                i, others.rank());
        }
    });
    return share;
}

void sum_in_place(detail::Exchange& exchange, const View& message) {
    exchange.start_sum(from_buffer(message.bytes, {message.shape[0]}, message.dtype));
    exchange.finish_sums();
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

/// The bucket's gradients end to end. Adds the place of each to `places`.
Tensor packed(const Bucket& bucket, bool has_share, Tensors& places) {
    Tensor message = empty({bucket.elements}, bucket.dtype);
    std::int64_t offset = 0;
    for (const Tensor& parameter : bucket.parameters) {
        const Tensor& place = places.emplace_back(
            detail::strided_view(message, parameter.shape(), detail::dense_strides(parameter.shape()), offset));
        // A rank with an empty batch has no share, and its mean loss has given it NaN.
        if (parameter.grad().defined() && has_share) {
            place.copy_from(parameter.grad());
        } else {
            place.fill(0);
        }
        offset += parameter.numel();
    }
    return message;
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
    Opening opening{{Collective::AverageGradients, fingerprint_of(parameters, options_.bucket_bytes), weight}};
    for (const Tensor& parameter : parameters) opening.has_gradient.push_back(parameter.grad().defined() ? 1 : 0);
    const bool is_traced = detail::active_trace != nullptr;
    const Tensor share =
        is_traced ? traced_share(exchange_, opening) : full({}, opening.meet(*exchange_), DType::Float64);
    Tensors used;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
        if (opening.has_gradient[i] > 0) used.push_back(parameters[i]);
    }
    Tensors means;
    for (const Bucket& bucket : buckets_of(used, options_.bucket_bytes)) {
        Tensor message = packed(bucket, weight > 0, means);
        message *= share;
        is_traced ? in_each_run(exchange_, message, sum_in_place) : exchange_->start_sum(message);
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
    if (!exchange_) return;
    const auto meet = [](detail::Exchange& exchange, const View& /*nothing*/) {
        exchange.meet({Collective::Barrier});
    };
    detail::active_trace != nullptr ? in_each_run(exchange_, {}, meet) : meet(*exchange_, {});
}

}  // namespace tilegrad::mpi
