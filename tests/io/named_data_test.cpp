// Named and ragged examples, weighted sampling, augmentation, 16-bit PNG and DLPack. torchvision's answers for the
// transforms are in tests/parity.
#include "support/testing.hpp"
#include "tilegrad/dlpack.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tilegrad::testing {
namespace {

static_assert(std::input_iterator<NamedLoader::Iterator> && Stateful<NamedLoader>);

/// Example i has i boxes.
struct Ragged : NamedDataset {
    std::int64_t size() const override { return 5; }
    NamedTensors get(std::int64_t index) const override {
        return {{"noise", rand({})}, {"boxes", full({index, 2}, index)}};
    }
};

TEST_CASE("ragged examples are padded") {
    NamedLoader loader(Ragged(), {.batch_size = 3}, pad_examples({{"boxes", -1}}));
    const NamedTensors batch = *loader.begin();
    CHECK(has_values(batch.at("boxes"), {-1, -1, -1, -1, 1, 1, -1, -1, 2, 2, 2, 2}));
    CHECK(has_values(batch.at("boxes.lengths"), {0, 1, 2}));
    CHECK(batch.at("noise").shape() == Shape{3});
    CHECK_FAILS(NamedLoader(Ragged(), {.batch_size = 2}).begin(), "'boxes'", "(1, 2)", "(0, 2)", "pad_examples");
    CHECK_FAILS(NamedLoader(Ragged(), {}, pad_examples({{"box", 0}})).begin(), "pad_examples", "no 'box'");
}

TEST_CASE("named batches do not depend on threads or a stop, though their collate function draws") {
    const auto loader = [](int workers) {
        const auto collate = [](const std::vector<NamedTensors>& examples) {
            return NamedTensors{{"x", examples.back().at("noise") + rand({})}};
        };
        return NamedLoader(
            Ragged(), {.batch_size = 2, .shuffle = true, .seed = 3, .prefetch = workers - 1, .workers = workers},
            collate);
    };
    const auto rest_of = [](NamedLoader& batches) {
        Tensors all;
        for (const NamedTensors& batch : batches) all.push_back(batch.at("x"));
        return stack(all);
    };
    NamedLoader whole = loader(1);
    NamedLoader stopped = loader(3);
    NamedLoader resumed = loader(2);
    const Tensor first = stopped.begin()->at("x");
    resumed.load_state_dict(stopped.state_dict());
    CHECK(same_bits(concat(first.unsqueeze(0), rest_of(resumed)), rest_of(whole)));
}

TEST_CASE("weights decide how often an example comes, and each time it is augmented anew") {
    const FunctionDataset data(
        6000, [](std::int64_t i) { return Example{rand({}, DType::Float64), full({}, i % 3, DType::Int64)}; });
    const Tensor weights = floats({3, 0, 1}, {3})[arange(6000).remainder(3)];
    constexpr LoaderOptions options{.batch_size = 6000, .seed = 1};
    DataLoader loader(data, options);
    loader.sample_by(weights);
    const Batch batch = *loader.begin();
    CHECK_FAILS(DataLoader(data, options).load_state_dict(loader.state_dict()), "DataLoader", "sample_by");
    CHECK(has_values(batch.target.bincount() / 6000, {0.75, 0, 0.25}, 0.02));
    CHECK_FALSE((batch.target == 1).any().item<bool>());
    CHECK(batch.input.unique().numel() == 6000);
    CHECK_FAILS(loader.sample_by(ones({3})), "DataLoader", "(3)", "(6000)");
    CHECK_FAILS(loader.sample_by(weights - 1), "DataLoader", "0 or more");
}

TEST_CASE("boxes and masks follow the image through random transforms") {
    manual_seed(2);
    const Tensor mask = zeros({60, 80}, DType::Bool);
    mask[{Slice(25, 36), Slice(30, 47)}] = true;
    const transforms::Annotated scene{(mask.unsqueeze(0) * 255).to(DType::UInt8),
                                      from_vector({30, 25, 47, 36}, {1, 4}), mask};
    for (int draw = 0; draw < 20; ++draw) {
        const auto turned = transforms::random_rotation(transforms::vertical_flip(scene, 0.5), 180);
        const auto [image, boxes, moved] = transforms::random_resized_crop(turned, {50, 40}, {0.7, 1});
        const Tensor places = moved.nonzero().flip(1);
        CHECK((concat(places.amin(0), places.amax(0) + 1) - boxes[0]).abs().max().item<double>() < 2);
        CHECK(((image[0] > 127) != moved).sum().item<int>() < 20);
    }
    CHECK(transforms::random_resized_crop({ones({1, 1, 90})}, {4}).image.shape() == Shape{1, 4, 4});
    CHECK_FAILS(transforms::rotate({scene.image, {}, mask.t()}, 1), "rotate", "(80, 60)");
    CHECK_FAILS(transforms::resized_crop(scene, {50, 0, 20, 5}, {4}), "resized_crop", "20 rows from 50");
}

TEST_CASE("jitter stays within its reach, and mixup blends labels as it blends images") {
    manual_seed(3);
    Tensors greys;
    for (int draw = 0; draw < 200; ++draw)
        greys.push_back(transforms::color_jitter(full({3, 1, 1}, 0.5), {0.4, 0.5, 0.5, 0.2}));
    CHECK(has_values(stack(stack(greys).min(), stack(greys).max()), {0.3, 0.7}, 0.02));
    CHECK_FAILS(transforms::adjust_hue(full({3, 1, 1}, 200), 0.1), "adjust_hue", "[0, 1]");
    CHECK_FAILS(transforms::normalize(zeros({3, 2, 2}, DType::UInt8), {0}, {1}), "normalize", "255");

    const auto [images, targets] = transforms::mixup(eye(3), arange(3), 3);
    CHECK(close(images, targets));
    CHECK(close(images.diagonal() + images.roll(1, 1).diagonal(), ones({3})));
}

TEST_CASE("a 16-bit PNG keeps its levels") {
    const TemporaryFolder folder;
    const Tensor levels = randint(0, 65536, {GENERATE(1, 2, 4), 33, 70});
    save_png16(folder / "levels.png", levels);
    CHECK(same_bits(load_image(folder / "levels.png", {.color = Color::Stored, .dtype = DType::Int64}), levels));
    save_png16(folder / "floats.png", floats({-1, 0.25, 2}, {1, 3}));
    CHECK(has_values(load_image(folder / "floats.png", {.color = Color::Stored, .dtype = DType::Int32}),
                     {0, 16384, 65535}));
}

TEST_CASE("DLPack shares data both ways") {
    const Tensor x = arange(6, DType::Float32).reshape({2, 3}).t();
    DLManagedTensor* shared = to_dlpack(x);
    const DLTensor& seen = shared->dl_tensor;
    CHECK((seen.dtype.code == kDLFloat && seen.dtype.bits == 32 && seen.shape[0] == 3 && seen.strides[1] == 3));
    from_dlpack(shared)[0] = 9;
    CHECK(has_values(x, {9, 9, 1, 4, 2, 5}));

    std::int32_t values[] = {1, 2, 3};
    std::int64_t length = 2;
    int deletions = 0;
    DLManagedTensor theirs{{values, {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &length, nullptr, 4},
                           &deletions,
                           [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
    CHECK(has_values(from_dlpack(&theirs), {2, 3}));
    theirs.dl_tensor.dtype.bits = 16;
    CHECK_FAILS(from_dlpack(&theirs), "from_dlpack", "16 bits");
    CHECK(deletions == 1);
}

TEST_CASE("a box that was cropped away gets no area by being turned") {
    const auto cropped =
        transforms::resized_crop({ones({1, 20, 20}), floats({15, 4, 19, 9}, {1, 4})}, {0, 0, 10, 10}, {10, 10});
    CHECK(has_values(box_area(transforms::rotate(cropped, 30).boxes), {0}));
}

}  // namespace
}  // namespace tilegrad::testing
