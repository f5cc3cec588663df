#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <sstream>
#include <thread>

#include "support/warnings.hpp"
#include "tilegrad/framework/warn.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

void warn_of(const std::string& file, int count) { detail::warn(file, "{} rows are empty; delete them", count); }

std::string stderr_of(const std::function<void()>& action) {
    const TemporaryFolder folder;
    const int before = dup(STDERR_FILENO);
    std::FILE* file = std::fopen((folder / "stderr").c_str(), "w");
    dup2(fileno(file), STDERR_FILENO);
    action();
    dup2(before, STDERR_FILENO);
    ::close(before);
    std::fclose(file);
    return (std::ostringstream() << std::ifstream(folder / "stderr").rdbuf()).str();
}

}  // namespace

TEST_CASE("a warning goes to stderr, once for each place") {
    const EnvironmentScope lenient("TILEGRAD_STRICT", "0");
    CHECK(stderr_of([] {
              for (const char* file : {"a.csv", "a.csv", "b.csv"}) warn_of(file, 2);
              warn_of("a.csv", 3);
          }) ==
          "tilegrad warning: a.csv: 2 rows are empty; delete them\n"
          "tilegrad warning: b.csv: 2 rows are empty; delete them\n");
}

TEST_CASE("a handler replaces stderr, and hears each place once from all threads") {
    Warnings heard;
    CHECK(stderr_of([] {
              const std::jthread other([] { warn_of("a.csv", 2); });
              warn_of("a.csv", 2);
          }).empty());
    CHECK(heard.messages == std::vector<std::string>{"a.csv: 2 rows are empty; delete them"});
}

TEST_CASE("strict mode throws every time, past the handler") {
    Warnings heard;
    const EnvironmentScope strict("TILEGRAD_STRICT", "1");
    for (int time = 0; time < 2; ++time) CHECK_FAILS(warn_of("a.csv", 2), "a.csv: 2 rows", "TILEGRAD_STRICT=1");
    CHECK(heard.messages.empty());
    const EnvironmentScope unclear("TILEGRAD_STRICT", "yes");
    CHECK_FAILS(warn_of("a.csv", 2), "TILEGRAD_STRICT", "'yes'", "0 or 1");
}
