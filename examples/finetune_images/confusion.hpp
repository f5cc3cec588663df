#pragma once

#include <string>
#include <vector>

#include "common/picture.hpp"

namespace examples {

/// Draws `counts` (true class, answer). Of more than 40 classes, only the first are shown.
void save_confusion(const std::filesystem::path& path, const tg::Tensor& counts,
                    const std::vector<std::string>& classes);

}  // namespace examples
