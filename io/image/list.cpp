// Finds the images in a folder, and those that cannot be read.
#include <algorithm>
#include <cctype>
#include <map>

#include "tilegrad/framework/warn.hpp"
#include "tilegrad/io/formats.hpp"
#include "tilegrad/io/image.hpp"

namespace tilegrad {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view readable[] = {".png", ".jpg", ".jpeg", ".jpe", ".jif", ".jfif", ".pjpeg", ".pjp"};
constexpr std::string_view unreadable[] = {".arw", ".avif", ".bmp", ".cr2", ".cr3",  ".dcm",  ".dib",
                                           ".dng", ".exr",  ".gif", ".hdr", ".heic", ".heif", ".ico",
                                           ".j2k", ".jp2",  ".jxl", ".nef", ".pbm",  ".pgm",  ".pnm",
                                           ".ppm", ".psd",  ".svg", ".tga", ".tif",  ".tiff", ".webp"};
/// A data set may have one of these for each image, which is too many to open.
constexpr std::string_view annotations[] = {".csv", ".json", ".mat", ".npy", ".txt", ".xml"};

struct Listing {
    std::vector<fs::path> images;
    std::map<std::string, std::int64_t> left_out;  ///< Images that are not listed, counted by their kind.
};

/// The format of an image under any name. Empty for other files.
std::string_view image_format(const fs::path& path) try {
    const detail::Format format = detail::format_of(detail::InputFile(path));
    return format.is_image ? format.name : "";
} catch (const Error&) {
    return {};
}

void add_file(const fs::path& path, Listing& listing) {
    std::string extension = path.extension().string();
    for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (std::ranges::count(readable, extension) > 0) {
        listing.images.push_back(path);
    } else if (std::ranges::count(unreadable, extension) > 0) {
        ++listing.left_out[extension];
    } else if (std::ranges::count(annotations, extension) == 0) {
        if (const std::string_view format = image_format(path); !format.empty())
            ++listing.left_out[fmt::format("with another ending but the content of {}", format)];
    }
}

/// Follows links to folders too, except those back to one of `ancestors`.
void add_folder(const fs::path& folder, std::vector<fs::path> ancestors, Listing& listing) {
    const fs::path real = fs::canonical(folder);
    if (std::ranges::find(ancestors, real) != ancestors.end()) return;
    ancestors.push_back(real);
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
        if (entry.path().filename().string().starts_with('.')) continue;
        if (entry.is_directory()) {
            add_folder(entry.path(), ancestors, listing);
        } else {
            add_file(entry.path(), listing);
        }
    }
}

}  // namespace

std::vector<fs::path> list_images(const fs::path& folder) {
    Listing listing;
    try {
        add_folder(folder, {}, listing);
    } catch (const fs::filesystem_error& error) {
        detail::fail(error.path1().string(), "cannot list this folder: {}", error.code().message());
    }
    std::string counts;
    for (const auto& [kind, count] : listing.left_out)
        counts += fmt::format("{}{} {}", counts.empty() ? "" : ", ", count, kind);
    if (!counts.empty()) {
        detail::warn(
            folder.string(),
            "these images are left out: {}. Convert them to PNG or JPEG files that end in .png or .jpg, or "
            "move them away",
            counts);
    }
    std::ranges::sort(listing.images);
    return std::move(listing.images);
}

}  // namespace tilegrad
