#include "tilegrad/io/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {
namespace fs = std::filesystem;
namespace {

/// Fails with the system's reason unless the call just made succeeded.
void require_success(bool succeeded, std::string_view file, std::string_view action) {
    if (!succeeded) fail(file, "cannot {}: {}", action, std::generic_category().message(errno));
}

bool is_same_file(const Descriptor& descriptor, const fs::path& path) {
    struct stat opened{};
    struct stat named{};
    return ::fstat(descriptor.number(), &opened) == 0 && ::stat(path.c_str(), &named) == 0 &&
           opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

}  // namespace

void Descriptor::reset(int number) {
    if (number_ >= 0) ::close(number_);
    number_ = number;
}

// O_NONBLOCK keeps a named pipe from blocking before it can be refused.
InputFile::InputFile(const fs::path& path)
    : name_(path.string()), descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    struct stat status{};
    require_success(descriptor_.number() >= 0 && ::fstat(descriptor_.number(), &status) == 0, name_, "open it");
    require(S_ISREG(status.st_mode), name_, "expected a file, found {}",
            S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    size_ = static_cast<std::uint64_t>(status.st_size);
}

void InputFile::require_bytes(std::uint64_t offset, std::uint64_t count, std::string_view what) const {
    if (offset <= size_ && count <= size_ - offset) return;
    require(size_ > 0, name_, "the file is empty");
    fail(name_, "the file is truncated or corrupt: {} takes {} bytes from offset {}, but the file has {}", what,
         count, offset, size_);
}

void InputFile::read(std::uint64_t offset, void* target, std::size_t count) const {
    for (std::size_t done = 0; done < count;) {
        const ssize_t got = ::pread(descriptor_.number(), static_cast<char*>(target) + done, count - done,
                                    static_cast<off_t>(offset + done));
        if (got < 0 && errno == EINTR) continue;
        require_success(got >= 0, name_, "read it");
        require(got > 0, name_, "the file was truncated while it was read");
        done += static_cast<std::size_t>(got);
    }
}

std::string InputFile::read_string(std::uint64_t offset, std::uint64_t count, std::string_view what) const {
    require_bytes(offset, count, what);
    std::string bytes(count, '\0');
    read(offset, bytes.data(), count);
    return bytes;
}

AtomicFile::AtomicFile(const fs::path& path) : name_(path.string()) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (fs::exists(status) && !fs::is_regular_file(status)) {
        // A rename would put a file in the place of the device or pipe.
        descriptor_.reset(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
        require_success(descriptor_.number() >= 0, name_, "write it");
        return;
    }
    require(path.has_filename(), name_, "expected the name of a file to write");
    // Through a link, it is the file behind it that is replaced.
    target_ = fs::weakly_canonical(fs::absolute(path), error);
    require(!error, name_, "cannot write it: {}", error.message());
    require(fs::is_directory(target_.parent_path(), error), name_, "cannot write it: there is no folder {}",
            target_.parent_path().string());
    open_draft();
    if (fs::exists(status)) fs::permissions(draft_, status.permissions(), error);
}

// The draft has one name, so the next save clears what a killed one left. The lock makes writers take turns; the
// one that waited may find its draft renamed, and starts again.
void AtomicFile::open_draft() {
    constexpr std::size_t longest_stem = 240;  // File names end at 255 bytes.
    draft_ =
        target_.parent_path() / fmt::format(".{}.partial", target_.filename().string().substr(0, longest_stem));
    do {
        descriptor_.reset(::open(draft_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
        require_success(descriptor_.number() >= 0, name_, "write it");
        while (::flock(descriptor_.number(), LOCK_EX) != 0 && errno == EINTR) {
        }
    } while (!is_same_file(descriptor_, draft_));
    require_success(::ftruncate(descriptor_.number(), 0) == 0, name_, "write it");
}

AtomicFile::~AtomicFile() {
    if (!draft_.empty()) ::unlink(draft_.c_str());
}

void AtomicFile::write(const void* bytes, std::size_t count) {
    for (std::size_t done = 0; done < count;) {
        const ssize_t put = ::write(descriptor_.number(), static_cast<const char*>(bytes) + done, count - done);
        if (put < 0 && errno == EINTR) continue;
        require_success(put >= 0, name_, "write it");
        done += static_cast<std::size_t>(put);
    }
}

void AtomicFile::commit() {
    if (draft_.empty()) return;
    require_success(::fsync(descriptor_.number()) == 0, name_, "write it");
    require_success(::rename(draft_.c_str(), target_.c_str()) == 0, name_, "replace it");
    draft_.clear();
    // Makes the rename outlast a power cut. Either file is whole, so a folder that cannot sync is no error.
    descriptor_.reset(::open(target_.parent_path().c_str(), O_RDONLY | O_CLOEXEC | O_DIRECTORY));
    if (descriptor_.number() >= 0) ::fsync(descriptor_.number());
}

}  // namespace tilegrad::detail
