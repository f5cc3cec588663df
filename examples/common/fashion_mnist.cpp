#include "common/fashion_mnist.hpp"

#include <fmt/format.h>

#include <tilegrad/io/idx.hpp>
#include <tilegrad/ops/reduction/statistics.hpp>
#include <tilegrad/ops/shape/views.hpp>

namespace examples {
namespace {

std::filesystem::path find_file(const std::filesystem::path& folder, const std::string& stem, int rank) {
    // Some archives have a dot before "idx".
    for (const char separator : {'-', '.'}) {
        for (const char* extension : {"", ".gz"}) {
            std::filesystem::path path =
                folder / fmt::format("{}{}idx{}-ubyte{}", stem, separator, rank, extension);
            if (std::filesystem::is_regular_file(path)) return path;
        }
    }
    throw tg::Error(
        fmt::format("{} has no {}-idx{}-ubyte, plain or .gz; install the package dataset-fashion-mnist, or give "
                    "--data a folder with the four files from https://github.com/zalandoresearch/fashion-mnist",
                    folder.string(), stem, rank));
}

}  // namespace

LabelledImages load_fashion_mnist(const std::filesystem::path& folder, const std::string& part) {
    const std::filesystem::path images_file = find_file(folder, part + "-images", 3);
    const std::filesystem::path labels_file = find_file(folder, part + "-labels", 1);
    const tg::Tensor images = tg::load_idx(images_file);
    const tg::Tensor labels = tg::load_idx(labels_file).to(tg::DType::Int64);
    const std::int64_t count = images.numel() / (28 * 28);
    if (count == 0 || images.dtype() != tg::DType::UInt8 || images.shape() != tg::Shape{count, 28, 28}) {
        throw tg::Error(fmt::format("{} holds {} {}, expected uint8 (N, 28, 28) with N above 0",
                                    images_file.string(), to_string(images.dtype()), to_string(images.shape())));
    }
    if (labels.shape() != tg::Shape{count} || tg::min(labels).item<int>() < 0 || tg::max(labels).item<int>() > 9) {
        throw tg::Error(fmt::format("{} does not hold {} labels from 0 to 9", labels_file.string(), count));
    }
    return {tg::unsqueeze(images, 1), labels};
}

}  // namespace examples
