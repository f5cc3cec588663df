#pragma once

#include <cstdint>
#include <filesystem>

namespace examples {

struct Options {
    std::filesystem::path photos = TILEGRAD_EXAMPLES_FOLDER "/photos";
    std::filesystem::path output = "out/superres";
    std::filesystem::path weights;
    std::filesystem::path upscale;
    int steps = 1000;
    std::uint64_t seed = 0;
    int workers = 0;
};

/// Reads the flags and makes the output folders. Exits after --help or a wrong flag.
Options parse_options(int argc, char** argv);

}  // namespace examples
