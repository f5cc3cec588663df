// Zalando Research's Fashion-MNIST, or any data in its form, such as MNIST.
#pragma once

#include <array>
#include <filesystem>
#include <string_view>
#include <tilegrad/framework/tensor.hpp>

namespace examples {
namespace tg = tilegrad;

/// Where Debian's package dataset-fashion-mnist puts the files.
inline const std::filesystem::path fashion_mnist_folder = "/usr/share/datasets/fashion-mnist";

inline constexpr std::array<std::string_view, 10> fashion_classes = {
    "T-shirt", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Boot"};

struct LabelledImages {
    tg::Tensor images;  ///< uint8, (N, 1, 28, 28).
    tg::Tensor labels;  ///< int64, (N), from 0 to 9.
};

/// The part "train" or "t10k" from the IDX files in `folder`, which may be compressed.
LabelledImages load_fashion_mnist(const std::filesystem::path& folder, const std::string& part);

}  // namespace examples
