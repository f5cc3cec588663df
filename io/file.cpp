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

/// Waits for whoever is writing the file. False if `path` no longer names it then.
bool locks(const Descriptor& descriptor, const fs::path& path) {
    while (::flock(descriptor.number(), LOCK_EX) != 0 && errno == EINTR) {
    }
    return is_same_file(descriptor, path);
}

bool is_inside(const fs::path& path, const fs::path& folder) {
    const fs::path relative = path.lexically_relative(folder);
    return !relative.empty() && *relative.begin() != "..";
}

/// Where the links from `path` end, whether or not there is a file yet.
fs::path behind_links(const fs::path& given) try {
    constexpr int most_links = 40;  // As Linux, which then reports the loop.
    fs::path path = fs::absolute(given);
    for (int i = 0; i < most_links && fs::is_symlink(path); ++i) path = path.parent_path() / fs::read_symlink(path);
    return fs::weakly_canonical(path);
} catch (const fs::filesystem_error& error) {
    fail(given.string(), "cannot write it: {}", error.code().message());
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

fs::path companion_file(std::string_view subject, std::string_view role, const fs::path& owner,
                        const std::string& location) try {
    constexpr std::size_t longest_path = 4096;
    require(!location.empty() && location.size() <= longest_path && location.find('\0') == std::string::npos,
            subject, "its {} has no valid location; expected a path of 1 to {} bytes", role, longest_path);
    const fs::path folder = fs::canonical(fs::absolute(owner).parent_path());
    const fs::path named = (folder / location).lexically_normal();
    const auto require_inside = [&](bool inside) {
        require(inside, subject, "its {} '{}' lies outside the model's folder", role, location);
    };
    require_inside(fs::path(location).is_relative() && is_inside(named, folder));
    fs::path real = fs::weakly_canonical(named);
    // A download cache links both files into one other folder.
    require_inside(is_inside(real, folder) || real.parent_path() == fs::canonical(owner).parent_path());
    return real;
} catch (const fs::filesystem_error& error) {
    fail(subject, "cannot reach its {} '{}': {}", role, location, error.code().message());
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
    target_ = behind_links(path);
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
    while (true) {
        descriptor_.reset(-1);
        descriptor_.reset(::open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
        if (descriptor_.number() < 0) {
            require_success(errno == EEXIST, name_, "write it");
            remove_abandoned_draft();
        } else if (locks(descriptor_, draft_)) {
            return;
        }
    }
}

// It is not used again, since it has the permissions of an earlier target, and perhaps another owner.
void AtomicFile::remove_abandoned_draft() const {
    constexpr int flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    Descriptor draft(::open(draft_.c_str(), O_WRONLY | flags));  // NFS locks only what is open for writing.
    if (draft.number() < 0) draft.reset(::open(draft_.c_str(), O_RDONLY | flags));
    if (draft.number() < 0 ? errno == ENOENT : !locks(draft, draft_)) return;
    if (::unlink(draft_.c_str()) == 0 || errno == ENOENT) return;
    const std::string reason = std::generic_category().message(errno);
    fail(name_, "cannot write it, as {} is in the way and cannot be removed: {}", draft_.string(), reason);
}

AtomicFile::~AtomicFile() {
    if (!draft_.empty() && is_same_file(descriptor_, draft_)) ::unlink(draft_.c_str());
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
    require(is_same_file(descriptor_, draft_), name_, "cannot replace it: {} was removed while it was written",
            draft_.string());
    require_success(::rename(draft_.c_str(), target_.c_str()) == 0, name_, "replace it");
    draft_.clear();
    // Makes the rename outlast a power cut. Either file is whole, so a folder that cannot sync is no error.
    descriptor_.reset(::open(target_.parent_path().c_str(), O_RDONLY | O_CLOEXEC | O_DIRECTORY));
    if (descriptor_.number() >= 0) ::fsync(descriptor_.number());
}

}  // namespace tilegrad::detail
