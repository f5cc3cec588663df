// The format: a zip archive with one NAME.npy for each array, stored or deflated.
#include <zip.h>

#include <memory>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/io/formats.hpp"
#include "tilegrad/io/npy.hpp"
#include "tilegrad/io/npy_format.hpp"

namespace tilegrad {
namespace {

using detail::require;

constexpr std::string_view suffix = ".npy";
constexpr std::uint64_t deflate_best_ratio = 1032;
constexpr zip_int64_t max_entries = 1'000'000;

class Archive {
public:
    explicit Archive(const std::filesystem::path& path) : file_(path) {
        require(file_.size() > 0, file_.name(), "the file is empty");
        if (detail::format_of(file_).name != detail::zip_format)
            detail::refuse_other_format(file_, detail::npz_format);
        int code = 0;
        zip_.reset(zip_open(path.c_str(), ZIP_RDONLY, &code));
        if (zip_ == nullptr) fail_to_open(code);
        list_arrays();
    }

    /// The entry of each array.
    const std::map<std::string, zip_stat_t>& arrays() const { return arrays_; }

    Tensor read(const std::string& name) const {
        const zip_stat_t& entry = arrays_.at(name);
        const std::string subject = fmt::format("{}: array '{}'", file_.name(), name);
        const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> stream(zip_fopen_index(zip_.get(), entry.index, 0),
                                                                       zip_fclose);
        if (stream == nullptr) detail::fail(subject, "cannot unpack it: {}", zip_strerror(zip_.get()));
        const auto take = [&](void* target, std::size_t count) {
            const zip_int64_t got = zip_fread(stream.get(), target, count);
            if (got < 0) detail::fail(subject, "the file is corrupt: {}", zip_file_strerror(stream.get()));
            return static_cast<std::size_t>(got);
        };
        const auto require_length = [&](bool holds) {
            require(holds, subject, "the file is corrupt: the array does not have the {} bytes that it claims",
                    entry.size);
        };
        Tensor array = detail::read_npy(subject, entry.size, [&](void* target, std::size_t count) {
            for (std::size_t done = 0; done < count;) {
                const std::size_t got = take(static_cast<char*>(target) + done, count - done);
                require_length(got > 0);
                done += got;
            }
        });
        // Reading to the end also has libzip test the checksum.
        char extra = 0;
        require_length(take(&extra, 1) == 0);
        return array;
    }

private:
    [[noreturn]] void fail_to_open(int code) const {
        zip_error_t error;
        zip_error_init_with_code(&error, code);
        const std::string reason = zip_error_strerror(&error);
        zip_error_fini(&error);
        detail::fail(file_.name(), "the file is truncated or corrupt, or not an npz archive: {}", reason);
    }

    void list_arrays() {
        const zip_int64_t count = zip_get_num_entries(zip_.get(), 0);
        require(count <= max_entries, file_.name(), "it has {} entries, and the limit is {}", count, max_entries);
        // Entries that overlapped could ask for many times the memory that the file can fill.
        std::uint64_t unclaimed = file_.size();
        for (zip_int64_t i = 0; i < count; ++i) {
            zip_stat_t entry;
            if (zip_stat_index(zip_.get(), static_cast<zip_uint64_t>(i), 0, &entry) != 0)
                detail::fail(file_.name(), "the file is corrupt: {}", zip_strerror(zip_.get()));
            const std::string_view name = entry.name;
            if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
            if (!name.ends_with(suffix)) {
                detail::fail(file_.name(), "not an npz archive: it holds '{}', and expected only .npy files", name);
            }
            const bool deflated = entry.comp_method == ZIP_CM_DEFLATE;
            require(deflated || entry.comp_method == ZIP_CM_STORE, file_.name(),
                    "'{}' is packed by zip's method {}; expected it stored or deflated, as NumPy writes it", name,
                    entry.comp_method);
            require(
                entry.comp_size <= unclaimed && entry.size / (deflated ? deflate_best_ratio : 1) <= entry.comp_size,
                file_.name(), "the file is truncated or corrupt: it cannot hold the {} bytes that '{}' claims",
                entry.size, name);
            unclaimed -= entry.comp_size;
            require(arrays_.emplace(name.substr(0, name.size() - suffix.size()), entry).second, file_.name(),
                    "it holds '{}' twice", name);
        }
    }

    detail::InputFile file_;
    std::unique_ptr<zip_t, void (*)(zip_t*)> zip_{nullptr, zip_discard};
    std::map<std::string, zip_stat_t> arrays_;
};

}  // namespace

NamedTensors load_npz(const std::filesystem::path& path) {
    const Archive archive(path);
    NamedTensors arrays;
    try {
        for (const auto& [name, entry] : archive.arrays()) arrays[name] = archive.read(name);
    } catch (const Error& error) {
        if (archive.arrays().size() == 1) throw;
        throw Error(fmt::format("{}. load_npz_array(path, name) reads the other arrays", error.what()));
    }
    return arrays;
}

Tensor load_npz_array(const std::filesystem::path& path, const std::string& name) {
    const Archive archive(path);
    if (archive.arrays().contains(name)) return archive.read(name);
    std::string names;
    for (const auto& [other, entry] : archive.arrays()) names += fmt::format(" '{}'", other);
    detail::fail(path.string(), "it has no array '{}'; it has{:.500}", name, names.empty() ? " none" : names);
}

}  // namespace tilegrad
