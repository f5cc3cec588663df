// The index of a model in several safetensors files, as Hugging Face saves it: model.safetensors.index.json.
#pragma once

#include <set>

#include "tilegrad/io/file.hpp"
#include "tilegrad/io/safetensors.hpp"

namespace tilegrad::detail {

struct ShardIndex {
    std::map<std::filesystem::path, std::set<std::string>> shards;  ///< The tensors to take from each file.
    Metadata metadata;
};

/// Reads JSON whose "weight_map" gives each tensor's file. Those files must lie in or below its own folder.
ShardIndex read_shard_index(const InputFile& file);

}  // namespace tilegrad::detail
