// Stands in for libFuzzer: runs the files that it is given, or else the seeds and a fixed set of changes to them.
#include <cstdint>
#include <cstdio>

#include "fuzz/harness.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/random_word.hpp"

using namespace tilegrad::fuzzing;

namespace {

constexpr std::uint64_t changed_inputs = 4000;

std::string changed(std::string bytes, std::uint64_t key) {
    std::uint64_t draws = 0;
    const auto below = [&](std::size_t bound) { return tilegrad::detail::random_word(key, draws++) % bound; };
    for (std::size_t left = 1 + below(4); left > 0; --left) {
        bytes[below(bytes.size())] = static_cast<char>(below(256));
    }
    if (below(8) == 0) bytes.resize(below(bytes.size()));
    return bytes;
}

}  // namespace

int main(int count, char** arguments) {
    for (int i = 1; i < count; ++i) run_input(contents(arguments[i]));
    if (count > 1) return 0;

    const std::vector<std::string> all = seeds();
    for (const std::string& seed : all) run_input(seed);
    for (std::uint64_t i = 0; i < changed_inputs; ++i) run_input(changed(all[i % all.size()], i));
    std::printf("%zu seeds and %zu changed ones gave no finding\n", all.size(), std::size_t{changed_inputs});
}
