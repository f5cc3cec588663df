#pragma once

#include <tilegrad/io/dataset.hpp>
#include <tilegrad/io/pretrained.hpp>

#include "common/fashion_mnist.hpp"

namespace examples {

struct ImageSource {
    std::filesystem::path folder;  ///< With one folder per class. Empty: a small part of Fashion-MNIST.
    std::filesystem::path fashion_mnist = fashion_mnist_folder;
    std::int64_t size = 0;  ///< The pixels on each side. 0: what suits the source.
};

/// Square RGB images from 0 to 1, with their labels.
struct Images {
    std::vector<std::string> classes;
    tg::FunctionDataset training;
    tg::FunctionDataset held_out;
};

/// Of a folder, a fifth of each class is held out, as `seed` decides.
Images load_images(const ImageSource& source, std::int64_t seed);

/// Puts the names of the classes into the config that `pretrained` will save.
void name_classes(tg::Pretrained& pretrained, const std::vector<std::string>& classes);

}  // namespace examples
