#include "finetune_images/images.hpp"

#include <nlohmann/json.hpp>
#include <tilegrad/tilegrad.hpp>

namespace examples {
namespace {

/// The square in the middle of `image`, with `size` pixels a side.
tg::Tensor middle_square(const tg::Tensor& image, std::int64_t size) {
    const std::int64_t side = std::min(image.size(1), image.size(2));
    const tg::transforms::Region square{(image.size(1) - side) / 2, (image.size(2) - side) / 2, side, side};
    return tg::transforms::resized_crop({image}, square, {size, size}).image;
}

tg::FunctionDataset first_of(const LabelledImages& data, std::int64_t count, std::int64_t size) {
    return {std::min(count, data.labels.size(0)), [data, size](std::int64_t i) {
                const tg::Tensor grey = middle_square(data.images[i] / 255, size);
                return tg::Example{tg::broadcast_to(grey, {3, size, size}), data.labels[i]};
            }};
}

Images from_folder(const std::filesystem::path& root, std::int64_t size, std::int64_t seed) {
    const tg::ImageFolder folder(
        root, {.transform = [size](const tg::Tensor& image) { return middle_square(image, size); }});
    const tg::SeedScope own_numbers(seed);
    std::map<std::filesystem::path, int> seen;
    std::vector<std::int64_t> parts[2];
    for (const std::int64_t i : tg::randperm(folder.size()).to_vector<std::int64_t>()) {
        const std::filesystem::path name = *folder.files()[i].lexically_relative(root).begin();
        parts[seen[name]++ % 5 == 1 ? 1 : 0].push_back(i);
    }
    if (folder.classes().size() < 2 || parts[1].empty())
        throw tg::Error(root.string() +
                        " needs at least two subfolders, one per class, and one must have two images or more");
    const auto subset = [&](const std::vector<std::int64_t>& indices) {
        return tg::FunctionDataset(std::ssize(indices),
                                   [folder, indices](std::int64_t i) { return folder.get(indices[i]); });
    };
    return {folder.classes(), subset(parts[0]), subset(parts[1])};
}

}  // namespace

Images load_images(const ImageSource& source, std::int64_t seed) {
    if (!source.folder.empty()) return from_folder(source.folder, source.size > 0 ? source.size : 224, seed);
    const std::int64_t size = source.size > 0 ? source.size : 64;
    return {{fashion_classes.begin(), fashion_classes.end()},
            first_of(load_fashion_mnist(source.fashion_mnist, "train"), 2000, size),
            first_of(load_fashion_mnist(source.fashion_mnist, "t10k"), 1000, size)};
}

void name_classes(tg::Pretrained& pretrained, const std::vector<std::string>& classes) {
    const bool is_timm = pretrained.config().has("architecture");
    nlohmann::json names;
    for (std::size_t i = 0; i < classes.size(); ++i) (is_timm ? names[i] : names[std::to_string(i)]) = classes[i];
    pretrained.config().set(is_timm ? "label_names" : "id2label",
                            names.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace examples
