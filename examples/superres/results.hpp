#pragma once

#include <filesystem>

#include "model.hpp"

namespace examples {

/// Halves each photo and doubles it again. Prints the mean PSNR, and draws a detail of the first photo into
/// `picture`.
void report_quality(SuperResolution& model, const tg::Tensors& photos, const std::filesystem::path& picture);

/// Writes the image in `file` at twice its size into `folder`, with saved `weights`. Transparency is kept.
void save_upscaled(SuperResolution& model, const std::filesystem::path& weights, const std::filesystem::path& file,
                   const std::filesystem::path& folder);

}  // namespace examples
