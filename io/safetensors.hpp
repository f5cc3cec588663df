#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// String key-value pairs that a safetensors file stores alongside its tensors.
using Metadata = std::map<std::string, std::string>;

/// Reads a safetensors file, or all the shards listed in an index such as model.safetensors.index.json. 16-bit
/// integers become int32, and wider unsigned integers become int64.
NamedTensors load_safetensors(const std::filesystem::path& path);
/// The metadata of a safetensors file or of an index, without reading its tensors.
Metadata load_safetensors_metadata(const std::filesystem::path& path);

/// Writes a safetensors file atomically: if the process is killed or the disk fills up, an earlier file at `path`
/// is intact.
void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors);
void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors, const Metadata& metadata);

namespace detail {

/// Is given a tensor's name, and a function that reads it. That keeps the file open, so it may be called later.
using TensorVisitor = std::function<void(const std::string& name, const std::function<Tensor()>& read)>;
void visit_safetensors(const std::filesystem::path& path, const TensorVisitor& visit);

}  // namespace detail
}  // namespace tilegrad
