// Reading and writing whole files, with errors that name them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace tilegrad::detail {

/// Owns a file descriptor.
class Descriptor {
public:
    explicit Descriptor(int number = -1) : number_(number) {}
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor() { reset(-1); }

    int number() const { return number_; }
    /// Closes the file, and takes over another.
    void reset(int number);

private:
    int number_;
};

/// A regular file that is open for reading.
class InputFile {
public:
    explicit InputFile(const std::filesystem::path& path);

    /// The path, as errors give it.
    const std::string& name() const { return name_; }
    std::uint64_t size() const { return size_; }

    /// Fails unless the file has `count` bytes at `offset`. `what` names them in the error.
    void require_bytes(std::uint64_t offset, std::uint64_t count, std::string_view what) const;
    void read(std::uint64_t offset, void* target, std::size_t count) const;
    /// The `count` bytes at `offset`, after `require_bytes`.
    std::string read_string(std::uint64_t offset, std::uint64_t count, std::string_view what) const;

private:
    std::string name_;
    Descriptor descriptor_;
    std::uint64_t size_ = 0;
};

/// The file that `owner` names by `location`, which must lie in or below the owner's folder. Fails in the name of
/// `subject`, which calls the file its `role`.
std::filesystem::path companion_file(std::string_view subject, std::string_view role,
                                     const std::filesystem::path& owner, const std::string& location);

/// A file that replaces `path` on `commit`, all at once. Until then, and without one, `path` stays as it was.
class AtomicFile {
public:
    explicit AtomicFile(const std::filesystem::path& path);
    AtomicFile(const AtomicFile&) = delete;
    AtomicFile& operator=(const AtomicFile&) = delete;
    ~AtomicFile();

    void write(const void* bytes, std::size_t count);
    void write(std::string_view text) { write(text.data(), text.size()); }
    void commit();

private:
    void open_draft();
    void remove_abandoned_draft() const;

    std::string name_;
    std::filesystem::path target_;
    std::filesystem::path draft_;  ///< Empty once committed, and when the target is a device or a pipe.
    Descriptor descriptor_;
};

}  // namespace tilegrad::detail
