#include "fuzz/harness.hpp"

#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <new>
#include <sstream>

#include "tilegrad/framework/device/device.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/random_word.hpp"

namespace tilegrad::fuzzing {
namespace fs = std::filesystem;
namespace {

constexpr int most_seconds = 10;

struct Budget {
    std::size_t largest_block = std::numeric_limits<std::size_t>::max();
    bool excess_is_finding = false;
};
/// Inputs have up to 8 KiB, which deflate can stretch a thousandfold, and a growing vector doubles that.
constexpr Budget reading_budget{std::size_t{32} << 20U, true};
constexpr Budget computing_budget{std::size_t{2} << 20U, false};
constinit thread_local Budget budget;

class BudgetScope {
public:
    explicit BudgetScope(Budget next) : earlier_(std::exchange(budget, next)) {}
    BudgetScope(const BudgetScope&) = delete;
    BudgetScope& operator=(const BudgetScope&) = delete;
    ~BudgetScope() { budget = earlier_; }

private:
    Budget earlier_;
};

bool within_budget(std::size_t bytes) {
    if (bytes <= budget.largest_block) return true;
    if (budget.excess_is_finding) report_finding("a large allocation for a small file");
    return false;
}

/// Counts processor time, as libFuzzer's own -timeout does not: a busy machine is no finding.
void set_deadline(int seconds) {
    std::signal(SIGPROF, [](int /*signal*/) { report_finding("the input takes too long"); });
    const itimerval timer{.it_value = {.tv_sec = seconds}};
    setitimer(ITIMER_PROF, &timer, nullptr);
}

struct ScratchFolder {
    std::string path = fs::temp_directory_path() / "tilegrad-fuzz-XXXXXX";

    ScratchFolder() {
        if (mkdtemp(path.data()) == nullptr) report_finding("cannot make a temporary folder");
    }
    ~ScratchFolder() {
        std::error_code ignored;
        fs::remove_all(path, ignored);
    }
};

}  // namespace

void run_input(std::string_view bytes) {
    static const Device one_worker({.workers = 1});
    const DeviceScope device(one_worker);
    const SeedScope seed(0);
    set_deadline(most_seconds);
    try_input(bytes);
    set_deadline(0);
}

void report_finding(std::string_view what) {
    budget = {};
    std::fprintf(stderr, "finding: %.*s\n", static_cast<int>(what.size()), what.data());
    std::abort();
}

bool reads(const fs::path& file, const std::function<void()>& read) {
    try {
        const BudgetScope scope(reading_budget);
        read();
        return true;
    } catch (const Error& error) {
        const std::string message = error.what();
        if (!message.starts_with(file.string())) report_finding("the error does not name the file: " + message);
        return false;
    }
}

bool computes(const std::function<void()>& compute) {
    try {
        const BudgetScope scope(computing_budget);
        compute();
        return true;
    } catch (const Error&) {
        return false;
    } catch (const std::bad_alloc&) {
        return false;
    }
}

fs::path scratch_path(std::string_view name) {
    static const ScratchFolder folder;
    return fs::path(folder.path) / name;
}

fs::path scratch_file(std::string_view bytes, std::string_view name) {
    fs::path path = scratch_path(name);
    fs::remove(path);  // Some file systems flush a file that is truncated and written again.
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
}

std::string contents(const fs::path& file) {
    std::ostringstream bytes;
    bytes << std::ifstream(file, std::ios::binary).rdbuf();
    return bytes.str();
}

std::vector<std::string> test_files(std::string_view folder, const std::vector<std::string>& extensions) {
    std::vector<std::string> files;
    for (const fs::path& file : fs::directory_iterator(fs::path(TILEGRAD_TESTS_FOLDER) / folder)) {
        if (std::ranges::count(extensions, file.extension().string()) > 0) files.push_back(contents(file));
    }
    std::ranges::sort(files);
    return files;
}

std::string noise(std::uint64_t seed, std::size_t count) {
    std::string bytes;
    for (std::uint64_t i = 0; i < count; ++i) bytes.push_back(static_cast<char>(detail::random_word(seed, i)));
    return bytes;
}

}  // namespace tilegrad::fuzzing

// Tensors and containers get their memory here, and so keep to the budget.
void* operator new(std::size_t bytes, std::align_val_t alignment, const std::nothrow_t& /*tag*/) noexcept {
    void* block = nullptr;
    const std::size_t step = std::max(static_cast<std::size_t>(alignment), alignof(std::max_align_t));
    return tilegrad::fuzzing::within_budget(bytes) && posix_memalign(&block, step, bytes) == 0 ? block : nullptr;
}
void* operator new(std::size_t bytes, std::align_val_t alignment) {
    void* block = operator new(bytes, alignment, std::nothrow);
    if (block == nullptr) throw std::bad_alloc();
    return block;
}
void* operator new(std::size_t bytes, const std::nothrow_t& tag) noexcept {
    return operator new(bytes, std::align_val_t{1}, tag);
}
void* operator new(std::size_t bytes) { return operator new(bytes, std::align_val_t{1}); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { std::free(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
    std::free(block);
}
