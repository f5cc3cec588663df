// The format: the header's length in 8 bytes, the header as JSON, then the tensors' bytes without gaps.
#include "tilegrad/io/safetensors.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "tilegrad/framework/warn.hpp"
#include "tilegrad/io/formats.hpp"
#include "tilegrad/io/json_file.hpp"
#include "tilegrad/io/shard_index.hpp"
#include "tilegrad/io/stored.hpp"

namespace tilegrad {
namespace {

using detail::fail;
using detail::NamedType;
using detail::require;
using detail::StoredType;
using Json = nlohmann::json;
using Kind = StoredType::Kind;

constexpr std::uint64_t prefix_bytes = 8;
constexpr std::uint64_t max_header_bytes = 100'000'000;  // The format's own limit.
constexpr const char* metadata_key = "__metadata__";

constexpr NamedType types[] = {
    {"BOOL", {Kind::Bool, 1}},    {"U8", {Kind::Unsigned, 1}},  {"U16", {Kind::Unsigned, 2}},
    {"U32", {Kind::Unsigned, 4}}, {"U64", {Kind::Unsigned, 8}}, {"I8", {Kind::Signed, 1}},
    {"I16", {Kind::Signed, 2}},   {"I32", {Kind::Signed, 4}},   {"I64", {Kind::Signed, 8}},
    {"F16", {Kind::Float, 2}},    {"BF16", {Kind::BFloat, 2}},  {"F32", {Kind::Float, 4}},
    {"F64", {Kind::Float, 8}}};

struct Entry {
    std::string name;
    std::string subject;  ///< The file and the tensor, for errors.
    StoredType type;
    Shape shape;
    std::uint64_t begin;  ///< From the end of the header.
    std::uint64_t end;
};

struct Header {
    std::vector<Entry> entries;
    Metadata metadata;
    std::uint64_t data_offset;
};

Ints read_counts(std::string_view subject, const Json& entry, const char* key) {
    const auto is_count = [](const Json& value) {
        return value.is_number_unsigned() && std::in_range<std::int64_t>(value.get<std::uint64_t>());
    };
    const auto list = entry.find(key);
    require(list != entry.end() && list->is_array() && std::all_of(list->begin(), list->end(), is_count), subject,
            "its {} must be a list of integers from 0 to 2^63 - 1", key);
    return list->get<std::vector<std::int64_t>>();
}

Entry read_entry(const detail::InputFile& file, const std::string& name, const Json& entry) {
    const std::string subject = fmt::format("{}: tensor '{}'", file.name(), name);
    require(entry.is_object() && entry.contains("dtype") && entry["dtype"].is_string(), subject, "it has no dtype");
    const auto dtype = entry["dtype"].get<std::string>();
    const NamedType* known = std::ranges::find(types, dtype, &NamedType::name);
    require(known != std::end(types), subject,
            "dtype '{}' is not supported; expected BOOL, an integer type, F16, BF16, F32 or F64", dtype);

    const Shape shape = read_counts(subject, entry, "shape");
    const Ints offsets = read_counts(subject, entry, "data_offsets");
    require(offsets.size() == 2 && offsets[0] <= offsets[1], subject,
            "its data_offsets are {}; expected a begin and an end", offsets);
    const std::uint64_t bytes = detail::stored_bytes(subject, shape, known->type);
    require(std::cmp_equal(bytes, offsets[1] - offsets[0]), subject,
            "shape {} of {} takes {} bytes, but its data_offsets {} span {}", shape, dtype, bytes, offsets,
            offsets[1] - offsets[0]);
    const auto begin = static_cast<std::uint64_t>(offsets[0]);
    return {name, subject, known->type, shape, begin, begin + bytes};
}

Metadata read_metadata(const detail::InputFile& file, const Json& entry) {
    if (entry.is_null()) return {};
    require(entry.is_object() && std::all_of(entry.begin(), entry.end(), std::mem_fn(&Json::is_string)),
            file.name(), "the header's {} must map names to strings", metadata_key);
    return entry.get<Metadata>();
}

/// Tensors that overlapped could ask for many times the memory that the file takes.
void require_exact_cover(const detail::InputFile& file, Header& header) {
    std::ranges::sort(header.entries, {}, [](const Entry& entry) { return std::tie(entry.begin, entry.end); });
    std::uint64_t position = 0;
    for (const Entry& entry : header.entries) {
        file.require_bytes(header.data_offset + entry.begin, entry.end - entry.begin,
                           fmt::format("tensor '{}'", entry.name));
        require(entry.begin == position, entry.subject, "its data_offsets begin at {}, expected {}: tensors {}",
                entry.begin, position, entry.begin < position ? "may not overlap" : "may leave no gaps");
        position = entry.end;
    }
    require(header.data_offset + position == file.size(), file.name(), "{} bytes follow the last tensor",
            file.size() - header.data_offset - position);
}

Json parse_header(const detail::InputFile& file, std::uint64_t length) {
    const std::string text = file.read_string(prefix_bytes, length, "the header");
    detail::require_json_limits(file, text);
    try {
        return Json::parse(text);
    } catch (const Json::exception& error) {
        fail(file.name(), "the header is not valid JSON: {:.200}", error.what());
    }
}

std::uint64_t header_length(const detail::InputFile& file) {
    std::uint64_t length = 0;
    file.require_bytes(0, prefix_bytes, "the header's length");
    file.read(0, &length, prefix_bytes);
    return length;
}

/// Text never reads as a possible length, whose upper bytes are zero.
bool is_index(const detail::InputFile& file) {
    return header_length(file) > max_header_bytes && detail::format_of(file).name == detail::json_format;
}

Header read_header(const detail::InputFile& file) {
    const std::uint64_t length = header_length(file);
    if (length > std::min(max_header_bytes, file.size() - prefix_bytes))
        detail::refuse_other_format(file, detail::safetensors_format);
    require(length <= max_header_bytes, file.name(),
            "not a safetensors file, nor an index in JSON, which starts with '{{': its header would take {} bytes, "
            "and the limit is {}",
            length, max_header_bytes);

    const Json json = parse_header(file, length);
    require(json.is_object(), file.name(), "the header is a JSON {}, expected an object", json.type_name());
    Header header{.data_offset = prefix_bytes + length};
    for (const auto& [name, entry] : json.items()) {
        if (name == metadata_key) {
            header.metadata = read_metadata(file, entry);
        } else {
            header.entries.push_back(read_entry(file, name, entry));
        }
    }
    require_exact_cover(file, header);
    return header;
}

using SharedFile = std::shared_ptr<const detail::InputFile>;

void visit_tensors(const SharedFile& file, const Header& header, const detail::TensorVisitor& visit) {
    for (const Entry& entry : header.entries) {
        visit(entry.name, [file, entry, start = header.data_offset + entry.begin] {
            return detail::read_stored(entry.subject, entry.shape, entry.type, false,
                                       [&](void* target, std::size_t count) { file->read(start, target, count); });
        });
    }
}

/// The header of a shard, with just the tensors that the index takes from it. The others join `unlisted`.
Header read_shard_header(const detail::InputFile& shard, std::set<std::string> names,
                         std::set<std::string>& unlisted) {
    Header header = read_header(shard);
    std::erase_if(header.entries, [&](const Entry& entry) {
        if (names.erase(entry.name) == 1) return false;
        unlisted.insert(entry.name);
        return true;
    });
    if (!names.empty())
        fail(shard.name(), "it lacks the tensor '{}', which the index places there", *names.begin());
    return header;
}

void visit_shards(const detail::InputFile& file, const detail::TensorVisitor& visit) {
    const detail::ShardIndex index = detail::read_shard_index(file);
    std::set<std::string> unlisted;
    try {
        // A download that stopped early should show before gigabytes are read.
        for (const auto& [path, names] : index.shards) read_shard_header(detail::InputFile(path), names, unlisted);
        for (const auto& [path, names] : index.shards) {
            const auto shard = std::make_shared<const detail::InputFile>(path);
            visit_tensors(shard, read_shard_header(*shard, names, unlisted), visit);
        }
    } catch (const Error& error) {
        fail(file.name(), "its shard {}", error.what());
    }
    for (const auto& [path, names] : index.shards) {
        for (const std::string& name : names) unlisted.erase(name);
    }
    if (!unlisted.empty()) {
        detail::warn(
            file.name(),
            "{} of its shards' tensors, such as '{}', are not in its weight_map and are left out; list them "
            "there, or load each shard by itself",
            unlisted.size(), *unlisted.begin());
    }
}

std::string header_text(const std::string& file, const std::vector<const NamedTensors::value_type*>& tensors,
                        const Metadata& metadata) {
    Json header = Json::object();
    if (!metadata.empty()) header[metadata_key] = metadata;
    std::uint64_t position = 0;
    for (const auto* named : tensors) {
        const auto& [name, tensor] = *named;
        const StoredType type = detail::stored_type(tensor.dtype());
        const std::uint64_t end = position + detail::stored_bytes(file, tensor.shape(), type);
        header[name] = {{"dtype", std::ranges::find(types, type, &NamedType::type)->name},
                        {"shape", std::vector<std::int64_t>(tensor.shape().begin(), tensor.shape().end())},
                        {"data_offsets", {position, end}}};
        position = end;
    }
    std::string text;
    try {
        text = header.dump();
    } catch (const Json::exception& error) {
        fail(file, "names and metadata must be UTF-8: {}", error.what());
    }
    text.append((prefix_bytes - text.size() % prefix_bytes) % prefix_bytes, ' ');
    require(text.size() <= max_header_bytes, file, "the header would take {} bytes, and the limit is {}",
            text.size(), max_header_bytes);
    return text;
}

}  // namespace

void detail::visit_safetensors(const std::filesystem::path& path, const TensorVisitor& visit) {
    const auto file = std::make_shared<const InputFile>(path);
    is_index(*file) ? visit_shards(*file, visit) : visit_tensors(file, read_header(*file), visit);
}

NamedTensors load_safetensors(const std::filesystem::path& path) {
    NamedTensors tensors;
    detail::visit_safetensors(path, [&](const std::string& name, const auto& read) { tensors[name] = read(); });
    return tensors;
}

Metadata load_safetensors_metadata(const std::filesystem::path& path) {
    const detail::InputFile file(path);
    return is_index(file) ? detail::read_shard_index(file).metadata : read_header(file).metadata;
}

void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors) {
    save_safetensors(path, tensors, {});
}

void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors, const Metadata& metadata) {
    std::vector<const NamedTensors::value_type*> ordered;
    for (const auto& named : tensors) {
        require(named.second.defined(), path.string(), "tensor '{}' is undefined", named.first);
        require(named.first != metadata_key, path.string(), "the format reserves the name '{}'", metadata_key);
        ordered.push_back(&named);
    }
    // Widest elements first, so that readers that map the file find every tensor aligned.
    std::ranges::stable_sort(ordered, std::greater(),
                             [](const auto* named) { return size_of(named->second.dtype()); });
    const std::string header = header_text(path.string(), ordered, metadata);
    const std::uint64_t length = header.size();

    detail::AtomicFile file(path);
    file.write(&length, prefix_bytes);
    file.write(header);
    for (const auto* named : ordered) file.write(detail::RowMajorBytes(named->second).view());
    file.commit();
}

}  // namespace tilegrad
