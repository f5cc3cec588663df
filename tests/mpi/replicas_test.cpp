// Runs under `mpirun -n 2`. Both ranks go through the same cases, in the same order.
#include "classify/model.hpp"
#include "support/testing.hpp"
#include "tilegrad/mpi.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

/// 20 steps of the cnn. The last batch is short, and splits unevenly.
struct Training {
    std::int64_t batch_size;
    DType dtype;
    std::function<optim::Optimizer(const Tensors&)> optimizer;

    DataLoader loader(int shard, int shards) const {
        const auto striped = [dtype = dtype](std::int64_t index) {
            const Tensor image = rand({1, 28, 28}, dtype) - 0.5;
            slice(image, 1, 2 * (index % 10), 2 * (index % 10) + 2).fill(1);
            return Example{image, full({}, index % 10, DType::Int64)};
        };
        return DataLoader(
            FunctionDataset(20 * batch_size - 3, striped),
            {.batch_size = batch_size / shards, .shuffle = true, .seed = 1, .shard = shard, .shards = shards});
    }

    /// The losses of one rank, or of a process on its own if `replicas` is null.
    Tensor losses(nn::Module& model, mpi::Replicas* replicas) const {
        model.to(dtype);
        optim::Optimizer steps = optimizer(model.parameters());
        if (replicas != nullptr) replicas->broadcast(model);
        std::vector<double> all;
        for (const auto& [images, labels] : replicas ? loader(replicas->rank(), 2) : loader(0, 1)) {
            Tape tape;
            const Tensor loss = cross_entropy(model(images), labels);
            tape.backward(loss);
            if (replicas != nullptr) replicas->average_gradients(model.parameters(), labels.numel());
            steps.step();
            steps.zero_grad();
            all.push_back(replicas ? replicas->average(loss.item<double>(), labels.numel()) : loss.item<double>());
        }
        return from_vector(all, {20});
    }
};

optim::Optimizer adam(const Tensors& parameters) { return optim::Adam(parameters); }
optim::Optimizer sgd(const Tensors& parameters) { return optim::SGD(parameters, {.lr = 0.02, .momentum = 0.9}); }

examples::Cnn seeded_cnn(std::uint64_t seed) {
    manual_seed(seed);
    return {};
}

/// Whether both ranks hold this value.
bool agreed(mpi::Replicas& replicas, const Tensor& value) {
    return replicas.average(value.item<double>()) == value.item<double>();
}

}  // namespace

// In float32, Adam blows up the rounding of any change in the order of a sum. So it is held against whole batches
// in float64 here, and in float32 against the same order of sums in the next case.
TEST_CASE("two ranks on half batches follow one process on whole batches") {
    mpi::Replicas replicas({.bucket_bytes = 64 << 10});
    REQUIRE(replicas.size() == 2);
    CHECK(replicas.shard({}).shard == replicas.rank());
    CHECK(replicas.shard({}).shards == 2);
    for (const Training& training : {Training{64, DType::Float32, sgd}, Training{8, DType::Float64, adam}}) {
        examples::Cnn alone = seeded_cnn(7);
        examples::Cnn replica = seeded_cnn(7 + replicas.rank());
        const Tensor expected = training.losses(alone, nullptr);
        const double difference = max(abs(training.losses(replica, &replicas) - expected)).item<double>();
        CHECK(difference <= (training.dtype == DType::Float32 ? 1e-5 : 1e-10));
        CHECK(expected[-1].item<double>() < expected[0].item<double>() - 0.1);
        for (const Tensor& parameter : replica.parameters()) CHECK(agreed(replicas, sum(parameter)));
    }
}

TEST_CASE("each rank takes a GPU of its own, and the two follow one process on the CPU", "[.gpu]") {
    mpi::Replicas replicas;
    const Training training{8, DType::Float32, sgd};
    examples::Cnn alone = seeded_cnn(7);
    examples::Cnn replica = seeded_cnn(7 + replicas.rank());
    const Tensor expected = training.losses(alone, nullptr);

    const DeviceScope scope(Device::named("opencl"));
    CHECK(current_device().name().starts_with("opencl:" + std::to_string(replicas.rank())));
    const std::int64_t downloads = detail::thread_transfers.downloads;
    CHECK(max(abs(training.losses(replica, &replicas) - expected)).item<double>() <= 1e-5);
    CHECK(detail::thread_transfers.downloads >= downloads + 20);
}

TEST_CASE("two ranks give the bits of one process that averages the halves itself") {
    mpi::Replicas replicas;
    const Training training{16, DType::Float32, adam};
    examples::Cnn replica = seeded_cnn(7);
    training.losses(replica, &replicas);

    examples::Cnn alone = seeded_cnn(7);
    const Tensors parameters = alone.parameters();
    optim::Adam optimizer(parameters);
    for (const auto& [images, labels] : training.loader(0, 1)) {
        const Tensors image_halves = chunk(images, 2);
        const Tensors label_halves = chunk(labels, 2);
        for (int half = 0; half < 2; ++half) {
            Tape tape;
            const double share = static_cast<double>(label_halves[half].numel()) / labels.numel();
            const Tensors gradients =
                tape.gradient(cross_entropy(alone(image_halves[half]), label_halves[half]), parameters);
            for (std::size_t i = 0; i < parameters.size(); ++i) {
                parameters[i].set_grad(half == 0 ? gradients[i] * share
                                                 : parameters[i].grad() + gradients[i] * share);
            }
        }
        optimizer.step();
    }
    for (std::size_t i = 0; i < parameters.size(); ++i) CHECK(same_bits(replica.parameters()[i], parameters[i]));
}

TEST_CASE("gradients of any dtype and layout are averaged by weight, and unused ones stay empty") {
    mpi::Replicas replicas({.bucket_bytes = 16});
    const Tensor pattern = reshape(arange(24, DType::Float32), {1, 2, 3, 4});
    const Tensors parameters{
        zeros_like(pattern), zeros({3}, DType::Float64), zeros({2}, DType::BFloat16), zeros({}), zeros({5}),
        zeros({0})};
    const int own = replicas.is_first() ? 4 : 8;
    parameters[0].set_grad((pattern * own).to(replicas.is_first() ? Layout::ChannelsLast : Layout::ChannelsFirst));
    for (const int i : {1, 2, 5}) parameters[i].set_grad(full_like(parameters[i], own));
    if (replicas.is_first()) parameters[3].set_grad(ones({}));
    replicas.average_gradients(parameters, replicas.is_first() ? 3 : 1);
    CHECK(same_bits(parameters[0].grad(), pattern * 5));
    for (const int i : {1, 2, 5}) CHECK(same_bits(parameters[i].grad(), full_like(parameters[i], 5)));
    CHECK(has_values(parameters[3].grad(), {0.75}));
    CHECK(!parameters[4].grad().defined());
    CHECK_FAILS(replicas.average(1, 0), "every weight is 0");
    replicas.barrier();
}

TEST_CASE("broadcast shares buffers, and gives each rank random numbers that rank 0's state decides") {
    mpi::Replicas replicas;
    nn::BatchNorm1d layer(2);
    layer.running_mean.fill(replicas.rank() + 3);
    manual_seed(5);
    replicas.broadcast(layer);
    CHECK(has_values(layer.running_mean, {3, 3}));
    rand({1});
    const RandomState before_stop = random_state();
    const Tensor next = rand({});
    CHECK(!agreed(replicas, next));

    set_random_state(replicas.is_first() ? before_stop : RandomState{});
    replicas.broadcast(layer);
    CHECK(same_bits(rand({}), next));
}

TEST_CASE("gradients are averaged inside a compiled step, with the bits of eager code") {
    mpi::Replicas replicas({.bucket_bytes = 256});
    const auto trained = [&](bool compiles) {
        manual_seed(9);
        nn::Sequential model(nn::Linear(6, 16), nn::Tanh(), nn::Linear(16, 1));
        optim::Adam optimizer(model.parameters());
        replicas.broadcast(model);
        const auto step = [&](const Tensor& x) {
            Tape tape;
            tape.backward(mean(square(model(x))));
            replicas.average_gradients(model.parameters(), static_cast<double>(x.size(0)));
            optimizer.step();
            optimizer.zero_grad();
            replicas.barrier();
        };
        auto compiled = compile(step);
        // In the third step only one rank has a new shape to trace.
        for (const std::int64_t size : {4, 4, 4 - replicas.rank(), 4})
            compiles ? compiled(randn({size, 6})) : step(randn({size, 6}));
        CHECK(compiled.capture_count() == (compiles ? 1U + replicas.rank() : 0U));
        return model.parameters();
    };
    const Tensors expected = trained(false);
    const Tensors actual = trained(true);
    for (std::size_t i = 0; i < expected.size(); ++i) CHECK(same_bits(actual[i], expected[i]));
    CHECK(agreed(replicas, sum(actual[0])));
}
