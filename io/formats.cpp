#include "tilegrad/io/formats.hpp"

#include <algorithm>

#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {
namespace {

using namespace std::string_view_literals;

constexpr std::uint64_t telling_bytes = 512;

constexpr std::string_view convert_weights =
    "tilegrad reads no pickles. Convert it in Python, with "
    "safetensors.torch.save_file(torch.load(path, map_location='cpu'), 'weights.safetensors'), and read that with "
    "load_safetensors";
constexpr std::string_view convert_image = "convert it to PNG or JPEG, which load_image reads";

struct Signature {
    std::size_t offset;
    std::string_view bytes;
    Format format;
};

/// The first that fits counts. A safetensors file starts with a length, which may look like any other signature.
constexpr Signature signatures[] = {
    {4, "\0\0\0\0{"sv, {safetensors_format, "read it with load_safetensors"}},
    {0, "\x93NUMPY", {"a NumPy .npy file", "read it with load_npy"}},
    {2, "\x8a\x0a\x6c\xfc\x9c\x46", {"a PyTorch file (.pt or .pth) in torch.save's old format", convert_weights}},
    {0, "version https://git-lfs", {"a Git LFS pointer", "fetch the file with `git lfs pull`"}},
    {0, "\x89HDF", {"an HDF5 file", "read it with h5py in Python, and save its arrays with numpy.savez"}},
    {0, "GGUF", {"a GGUF file", "use the model's safetensors instead"}},
    {0, "\x1f\x8b", {gzip_format, "unpack it; only load_idx reads it as it is"}},
    {0, "\0\0\x08"sv, {"an IDX file", "read it with load_idx"}},
    {0, "\x89PNG", {"a PNG image", "read it with load_image", true}},
    {0, "\xff\xd8\xff", {"a JPEG image", "read it with load_image", true}},
    {0, "GIF8", {"a GIF image", convert_image, true}},
    {0, "II*\0"sv, {"a TIFF image", convert_image, true}},
    {0, "MM\0*"sv, {"a TIFF image", convert_image, true}},
    {8, "WEBP", {"a WebP image", convert_image, true}},
    {4, "ftypavif", {"an AVIF image", convert_image, true}},
    {4, "ftyphei", {"a HEIC image", convert_image, true}},
    {4, "ftypmif1", {"a HEIF image", convert_image, true}},
    {0, "\xff\xfe", {"UTF-16 text", "save it as UTF-8"}},
    {0, "\xfe\xff", {"UTF-16 text", "save it as UTF-8"}},
};

bool has_at(std::string_view start, std::size_t offset, std::string_view bytes) {
    return offset <= start.size() && start.substr(offset).starts_with(bytes);
}

/// A zip archive starts with its first entry, whose name tells who wrote it.
Format zip_kind(std::string_view start) {
    constexpr std::size_t length_offset = 26;
    constexpr std::size_t name_offset = 30;
    const std::string_view entry = start.size() > name_offset
                                       ? start.substr(name_offset, static_cast<std::uint8_t>(start[length_offset]))
                                       : "";
    if (entry.ends_with(".npy")) return {npz_format, "read it with load_npz"};
    if (entry.ends_with("data.pkl"))
        return {"a PyTorch file (.pt or .pth), as torch.save writes it", convert_weights};
    if (entry.find("/data/") != std::string_view::npos || entry.ends_with("/archive_format")) {
        return {"a PyTorch program, as torch.jit.save and torch.export.save write it",
                "export the model with torch.onnx.export, or save its state_dict with safetensors.torch.save_file"};
    }
    return {zip_format,
            "unzip it. If it is NumPy's .npz, read it with load_npz; if torch.save wrote it, convert it "
            "with safetensors.torch.save_file"};
}

/// Without a byte order mark, the brace and the ASCII character after it each have a zero byte.
bool is_utf16_json(std::string_view start) {
    if (start.starts_with('\0')) start.remove_prefix(1);
    return start.starts_with("{\0"sv) && has_at(start, 3, "\0"sv) && start[2] != '\0';
}

Format text_kind(std::string_view start) {
    if (start.starts_with("\xEF\xBB\xBF")) start.remove_prefix(3);
    start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
    if (is_utf16_json(start)) return {"UTF-16 text", "save it as UTF-8"};
    if (start.starts_with('{')) return {json_format, "if it is an index of shards, read it with load_safetensors"};
    if (start.starts_with("<!") || start.starts_with("<html"))
        return {"a web page", "download the file itself, and not the page about it"};
    return {};
}

}  // namespace

Format format_of(const InputFile& file) {
    const std::string start = file.read_string(0, std::min(file.size(), telling_bytes), "its start");
    for (const auto& [offset, bytes, format] : signatures) {
        if (has_at(start, offset, bytes)) return format;
    }
    if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return zip_kind(start);
    if (start.starts_with("BM") && has_at(start, 6, "\0\0\0\0"sv)) return {"a BMP image", convert_image, true};
    if (start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
        return {
            "a Python pickle",
            "tilegrad reads no pickles. Load it in Python, and save its arrays with safetensors or numpy.savez"};
    }
    // Protobuf's fields for the IR version and the producer's name.
    if (start.starts_with('\x08') && has_at(start, 2, "\x12")) return {onnx_format, "read it with onnx::load"};
    return text_kind(start);
}

void refuse_other_format(const InputFile& file, std::string_view own) {
    const Format format = format_of(file);
    require(format.name.empty() || format.name == own, file.name(), "this is {}; {}", format.name, format.advice);
}

}  // namespace tilegrad::detail
