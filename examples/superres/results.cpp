#include "results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/picture.hpp"
#include "photos.hpp"

namespace examples {
namespace {

/// The model's result for a (1, 3, H, W) image of any size, piece by piece so that memory stays small.
tg::Tensor upscale(SuperResolution& model, const tg::Tensor& image) {
    constexpr std::int64_t piece = 512;
    constexpr std::int64_t margin = 16;  // Wider than the model's receptive field, so there are no seams.
    const std::int64_t height = image.size(2);
    const std::int64_t width = image.size(3);
    tg::Tensor even = image;
    for (const int axis : {2, 3}) {
        if (even.size(axis) % 2 != 0) even = tg::concat({even, tg::slice(even, axis, -1, even.size(axis))}, axis);
    }
    tg::Tensor result = tg::empty({1, 3, 2 * height, 2 * width});
    for (std::int64_t top = 0; top < height; top += piece) {
        for (std::int64_t left = 0; left < width; left += piece) {
            const std::int64_t above = std::min(top, margin);
            const std::int64_t before = std::min(left, margin);
            const auto part =
                model(crop(even, top - above, left - before, above + piece + margin, before + piece + margin));
            const auto target = crop(result, 2 * top, 2 * left, 2 * piece, 2 * piece);
            target.copy_from(crop(part, 2 * above, 2 * before, target.size(2), target.size(3)));
        }
    }
    return result;
}

double psnr(const tg::Tensor& image, const tg::Tensor& original) {
    const auto error = tg::mse_loss(tg::clamp(image, 0.0, 1.0), original).item<double>();
    return -10 * std::log10(error);
}

/// The same square of each image, enlarged and labelled. It is the square where the model gains most over bicubic.
Picture side_by_side(const tg::Tensor& small, const tg::Tensor& by_model, const tg::Tensor& original) {
    constexpr int largest_side = 128, zoom = 2, gap = 4, heading = Picture::letter_height + 12;
    constexpr int pitch = zoom * largest_side + gap;
    const tg::Tensor plain = bicubic(small);
    const std::int64_t side = std::min<std::int64_t>({largest_side, original.size(2), original.size(3)});
    const tg::Tensor gain = tg::pow(plain - original, 2) - tg::pow(by_model - original, 2);
    const tg::Tensor gains = tg::avg_pool(tg::sum(gain, {1}, true), {.kernel = {side}, .stride = {16}});
    const auto values = gains.to_vector<float>();
    const auto best = std::ranges::max_element(values) - values.begin();
    const std::pair<const char*, tg::Tensor> panels[] = {{"input", tg::interpolate(small, {.scale_factor = {2}})},
                                                         {"bicubic", plain},
                                                         {"model", by_model},
                                                         {"original", original}};
    Picture picture(4 * pitch - gap, heading + zoom * static_cast<int>(side));
    int left = 0;
    for (const auto& [label, image] : panels) {
        const auto square = crop(image[0], best / gains.size(3) * 16, best % gains.size(3) * 16, side, side);
        picture.text({left + gap, 6}, label);
        picture.paste({left, heading}, tg::round(tg::clamp(square, 0.0, 1.0) * 255).to(tg::DType::UInt8), zoom);
        left += pitch;
    }
    return picture;
}

}  // namespace

void report_quality(SuperResolution& model, const tg::Tensors& photos, const std::filesystem::path& picture) {
    double model_psnr = 0;
    double bicubic_psnr = 0;
    for (const tg::Tensor& photo : photos) {
        const auto original =
            tg::unsqueeze(crop(photo, 0, 0, photo.size(1) / 2 * 2, photo.size(2) / 2 * 2), 0) / 255;
        const auto small = halve(original);
        const auto by_model = upscale(model, small);
        model_psnr += psnr(by_model, original) / static_cast<double>(photos.size());
        bicubic_psnr += psnr(bicubic(small), original) / static_cast<double>(photos.size());
        if (&photo == &photos.front()) side_by_side(small, by_model, original).save(picture);
    }
    fmt::print("saved {}\n", picture.string());
    fmt::print("mean PSNR on the held-out photos (higher is better):\n");
    fmt::print("model {:.2f} dB, bicubic {:.2f} dB\n", model_psnr, bicubic_psnr);
}

void save_upscaled(SuperResolution& model, const std::filesystem::path& weights, const std::filesystem::path& file,
                   const std::filesystem::path& folder) {
    if (!std::filesystem::exists(weights)) {
        throw tg::Error(weights.string() + ": no such file; train first, or name the weights with --weights");
    }
    model.load_state_dict(tg::load_safetensors(weights));
    const auto image = tg::unsqueeze(tg::load_image(file, {.color = tg::Color::RGBA}), 0);
    const auto alpha = tg::slice(image, 1, 3, 4);
    auto result = upscale(model, tg::slice(image, 1, 0, 3));
    if (tg::sum(1 - alpha).item<double>() > 0) result = tg::concat({result, bicubic(alpha)}, 1);
    const auto path = folder / (file.stem().string() + "-2x.png");
    tg::save_png(path, result);
    fmt::print("saved {}\n", path.string());
}

}  // namespace examples
