// What a fuzz target is, and what counts as a finding: a crash, a sanitizer's report, an exception that is not
// ours, ten seconds of work, or a reader that asks for far more memory than its file could fill.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tilegrad::fuzzing {

/// Each target defines this: it gives `bytes` to the library, through `reads` and `computes`.
void try_input(std::string_view bytes);
/// Each target defines this: inputs to start from.
std::vector<std::string> seeds();

/// `try_input` on one worker, with fixed random numbers and a limit on time.
void run_input(std::string_view bytes);

/// Ends the program with `what`, so that the input is kept.
[[noreturn]] void report_finding(std::string_view what);

/// Whether `read` took the file. It may refuse it only with an Error that names it.
bool reads(const std::filesystem::path& file, const std::function<void()>& read);
/// Whether `compute` succeeded. Large allocations fail in it, since a few bytes may rightly ask for a huge result.
bool computes(const std::function<void()>& compute);

/// A file in a folder of this process's own.
std::filesystem::path scratch_path(std::string_view name);
/// Writes `bytes` to that folder.
std::filesystem::path scratch_file(std::string_view bytes, std::string_view name = "input");
/// The bytes of a file.
std::string contents(const std::filesystem::path& file);
/// The bytes of each file of `folder`, below tests/, that has one of `extensions`.
std::vector<std::string> test_files(std::string_view folder, const std::vector<std::string>& extensions);

/// `count` bytes that depend on `seed` alone.
std::string noise(std::uint64_t seed, std::size_t count);

}  // namespace tilegrad::fuzzing
