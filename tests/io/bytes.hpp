// Files as strings, for tests that damage them.
#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "support/testing.hpp"
#include "tilegrad/framework/memory.hpp"

namespace tilegrad::testing {

/// A file of tests/io/files.
inline std::filesystem::path fixture(const std::string& name) { return TILEGRAD_TESTS_FOLDER "/io/files/" + name; }

inline std::string read_bytes(const std::filesystem::path& path) {
    std::ostringstream bytes;
    bytes << std::ifstream(path, std::ios::binary).rdbuf();
    return bytes.str();
}

inline std::filesystem::path write_bytes(const std::filesystem::path& path, const std::string& bytes) {
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
}

/// `text` with a byte order mark and CRLF, as Windows saves it.
inline std::string as_on_windows(const std::string& text) {
    std::string saved = "\xEF\xBB\xBF";
    for (const char letter : text) saved += letter == '\n' ? "\r\n" : std::string(1, letter);
    return saved;
}

/// Latin-1 `text` as UTF-16 in both byte orders, each with and without a byte order mark.
inline std::vector<std::string> in_utf16(const std::string& text) {
    std::string little;
    std::string big;
    for (const char letter : text) {
        little += {letter, '\0'};
        big += {'\0', letter};
    }
    return {"\xFF\xFE" + little, "\xFE\xFF" + big, little, big};
}

using Reader = std::function<void(const std::filesystem::path&)>;

/// `read` refuses a file of `bytes` with its name and `cause`, and allocates no large tensor first.
inline Verdict refuses(const Reader& read, const std::string& bytes, const std::string& cause) {
    const TemporaryFolder folder;
    const std::filesystem::path path = write_bytes(folder / "damaged", bytes);
    reset_peak_memory();
    const Verdict verdict = fails_with([&] { read(path); }, {path.string(), cause});
    return memory_stats().peak_bytes > memory_stats().live_bytes + (1 << 20) ? Verdict{"a large allocation"}
                                                                             : verdict;
}

/// `read` refuses every part of `bytes` that lacks the end.
inline Verdict refuses_truncations(const Reader& read, const std::string& bytes) {
    for (std::size_t length = 0; length < bytes.size(); ++length) {
        const Verdict verdict = refuses(read, bytes.substr(0, length), length == 0 ? "empty" : "truncated");
        if (!verdict) return {"at " + std::to_string(length) + " bytes: " + verdict.failure};
    }
    return {};
}

/// With any one byte changed, `read` succeeds or throws an Error that names the file.
inline Verdict survives_damage(const Reader& read, const std::string& bytes) {
    const TemporaryFolder folder;
    for (std::size_t i = 0; i < 2 * bytes.size(); ++i) {
        std::string damaged = bytes;
        damaged[i / 2] = static_cast<char>(damaged[i / 2] ^ (i % 2 == 0 ? 0x01 : 0xF7));
        const Verdict verdict = fails_with([&] { read(write_bytes(folder / "damaged", damaged)); }, {"damaged"});
        if (!verdict && verdict.failure != "no error")
            return {"at byte " + std::to_string(i / 2) + ": " + verdict.failure};
    }
    return {};
}

}  // namespace tilegrad::testing
