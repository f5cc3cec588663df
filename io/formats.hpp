// Tells a file's format from its first bytes, so that a reader can say what it was given by mistake.
#pragma once

#include <string_view>

#include "tilegrad/io/file.hpp"

namespace tilegrad::detail {

/// A format of files, and what to do with one.
struct Format {
    std::string_view name;
    std::string_view advice;
    bool is_image = false;
};

/// The format that `file` starts like. Its name is empty if there is none.
Format format_of(const InputFile& file);

/// Fails with the name of the file's format and the way to read it, if it is known and not the one called `own`.
///
/// Signatures are short and can occur by chance, so call it only for a file that is refused anyway.
void refuse_other_format(const InputFile& file, std::string_view own = {});

/// The names of formats that readers ask about.
inline constexpr std::string_view gzip_format = "a gzip file";
inline constexpr std::string_view json_format = "JSON text";
inline constexpr std::string_view npz_format = "a NumPy .npz archive";
inline constexpr std::string_view onnx_format = "an ONNX model";
inline constexpr std::string_view safetensors_format = "a safetensors file";
inline constexpr std::string_view zip_format = "a zip archive";

}  // namespace tilegrad::detail
