#include "tilegrad/io/shard_index.hpp"

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/io/json_file.hpp"

namespace tilegrad::detail {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t max_index_bytes = 100'000'000;
constexpr std::size_t max_shards = 10'000;

}  // namespace

ShardIndex read_shard_index(const InputFile& file) {
    const Json json = read_json(file, "the index", max_index_bytes);
    const auto weights = json.find("weight_map");
    require(weights != json.end() && weights->is_object(), file.name(),
            "this is JSON without a \"weight_map\" object, so not an index of shards; expected a file such as "
            "model.safetensors or model.safetensors.index.json");
    std::map<std::string, std::set<std::string>> by_location;
    for (const auto& [name, shard] : weights->items()) {
        require(shard.is_string(), file.name(), "the shard of tensor '{}' is a JSON {}; expected a file's name",
                name, shard.type_name());
        by_location[shard.get<std::string>()].insert(name);
        require(by_location.size() <= max_shards, file.name(), "it names more shards than the limit of {}",
                max_shards);
    }
    ShardIndex index;
    for (auto& [location, names] : by_location)
        index.shards[companion_file(file.name(), "shard", file.name(), location)].merge(names);

    if (const auto metadata = json.find("metadata"); metadata != json.end() && metadata->is_object()) {
        for (const auto& [key, value] : metadata->items()) {
            if (value.is_primitive())
                index.metadata[key] = value.is_string() ? value.get<std::string>() : value.dump();
        }
    }
    return index;
}

}  // namespace tilegrad::detail
