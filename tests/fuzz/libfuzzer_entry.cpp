// What libFuzzer calls.
#include <cstdint>
#include <fstream>

#include "fuzz/harness.hpp"

/// Puts the seeds into the corpus: the first argument, if that is a folder.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
    if (*count < 2 || !std::filesystem::is_directory((*arguments)[1])) return 0;
    const std::filesystem::path corpus = (*arguments)[1];
    int number = 0;
    for (const std::string& seed : tilegrad::fuzzing::seeds()) {
        std::ofstream(corpus / ("seed-" + std::to_string(number++)), std::ios::binary) << seed;
    }
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t count) {
    tilegrad::fuzzing::run_input({reinterpret_cast<const char*>(bytes), count});
    return 0;
}
