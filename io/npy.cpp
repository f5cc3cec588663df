// The format: a magic string, a version, the header's length, a Python dictionary as the header, then the data.
#include "tilegrad/io/npy.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/io/formats.hpp"
#include "tilegrad/io/npy_format.hpp"

namespace tilegrad {
namespace {

using detail::NamedType;
using detail::require;
using detail::StoredType;
using Kind = StoredType::Kind;

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t length_offset = magic.size() + 2;
constexpr std::size_t data_alignment = 64;

constexpr NamedType npy_types[] = {
    {"b1", {Kind::Bool, 1}},     {"u1", {Kind::Unsigned, 1}}, {"u2", {Kind::Unsigned, 2}},
    {"u4", {Kind::Unsigned, 4}}, {"u8", {Kind::Unsigned, 8}}, {"i1", {Kind::Signed, 1}},
    {"i2", {Kind::Signed, 2}},   {"i4", {Kind::Signed, 4}},   {"i8", {Kind::Signed, 8}},
    {"f2", {Kind::Float, 2}},    {"f4", {Kind::Float, 4}},    {"f8", {Kind::Float, 8}}};

struct NpyHeader {
    StoredType type;
    bool big_endian;
    bool fortran_order;
    Shape shape;
};

/// The bytes of an array that have not been read yet.
struct Remainder {
    std::string_view subject;
    std::uint64_t size;
    const detail::ByteSource& next;

    void require_bytes(std::uint64_t count, std::string_view what) const {
        require(count <= size, subject, "the file is truncated or corrupt: {} takes {} bytes, but only {} are left",
                what, count, size);
    }
    std::string take(std::uint64_t count, std::string_view what) {
        require_bytes(count, what);
        std::string bytes(count, '\0');
        next(bytes.data(), count);
        size -= count;
        return bytes;
    }
};

/// The text that follows `key` in a dictionary without spaces or quotes.
std::string_view text_after(std::string_view file, std::string_view dictionary, const std::string& key) {
    const std::size_t start = dictionary.find(key + ":");
    require(start != std::string_view::npos, file, "the header has no '{}'", key);
    return dictionary.substr(start + key.size() + 1);
}

Shape parse_shape(std::string_view file, std::string_view text) {
    const std::size_t close = text.find(')');
    require(text.starts_with('(') && close != std::string_view::npos, file, "the header's shape is not a tuple");
    Shape shape;
    for (const char* next = text.data() + 1; *next != ')';) {
        std::int64_t length = -1;
        next = std::from_chars(next, text.data() + close, length).ptr;
        if (*next == 'L') ++next;  // Python 2 marked its long integers.
        require(length >= 0 && (*next == ',' || *next == ')'), file,
                "the header's shape is {:.100}; expected integers from 0 to 2^63 - 1", text.substr(0, close + 1));
        shape.push_back(length);
        if (*next == ',') ++next;
    }
    return shape;
}

NpyHeader read_header(Remainder& file) {
    const std::string_view name = file.subject;
    const std::string start = file.take(length_offset, "the npy signature");
    require(start.starts_with(magic), name, "not an npy file: it does not start with NumPy's signature");
    const int version = static_cast<std::uint8_t>(start[magic.size()]);
    require(version >= 1 && version <= 3, name, "npy version {} is not supported; expected 1 to 3", version);

    const std::size_t length_bytes = version == 1 ? 2 : 4;
    std::uint32_t length = 0;
    std::memcpy(&length, file.take(length_bytes, "the header's length").data(), length_bytes);
    std::string dictionary = file.take(length, "the header");
    std::erase_if(dictionary, [](char c) { return c == ' ' || c == '\n' || c == '\'' || c == '"'; });

    std::string_view dtype = text_after(name, dictionary, "descr");
    require(!dtype.starts_with('['), name, "the dtype is structured; save each field as an array of its own");
    dtype = dtype.substr(0, dtype.find_first_of(",}"));
    const bool has_byte_order = dtype.find_first_of("<>|=") == 0;
    const NamedType* known = std::ranges::find(npy_types, dtype.substr(has_byte_order ? 1 : 0), &NamedType::name);
    require(known != std::end(npy_types), name,
            "dtype '{:.40}' is not supported; expected bools, integers, or floats of 16 to 64 bits", dtype);
    const std::string_view order = text_after(name, dictionary, "fortran_order");
    require(order.starts_with("True") || order.starts_with("False"), name,
            "the header's fortran_order is neither True nor False");
    return {.type = known->type,
            .big_endian = dtype.starts_with('>'),
            .fortran_order = order.starts_with("True"),
            .shape = parse_shape(name, text_after(name, dictionary, "shape"))};
}

}  // namespace

Tensor detail::read_npy(std::string_view subject, std::uint64_t size, const ByteSource& next) {
    Remainder file{subject, size, next};
    const NpyHeader header = read_header(file);
    const std::uint64_t bytes = stored_bytes(subject, header.shape, header.type);
    file.require_bytes(bytes, "an array of shape " + to_string(header.shape));
    require(bytes == file.size, subject, "an array of shape {} takes {} bytes, but {} follow the header",
            header.shape, bytes, file.size);

    Shape stored_shape = header.shape;
    if (header.fortran_order) std::ranges::reverse(stored_shape);
    Tensor stored = read_stored(subject, stored_shape, header.type, header.big_endian, next);
    if (!header.fortran_order) return stored;
    const Ints strides(stored.strides().rbegin(), stored.strides().rend());
    return converted(strided_view(stored, header.shape, strides), stored.dtype(), Layout::ChannelsFirst);
}

Tensor load_npy(const std::filesystem::path& path) {
    const detail::InputFile file(path);
    if (file.read_string(0, magic.size(), "the npy signature") != magic) detail::refuse_other_format(file);
    std::uint64_t offset = 0;
    return detail::read_npy(file.name(), file.size(), [&](void* target, std::size_t count) {
        file.read(offset, target, count);
        offset += count;
    });
}

void save_npy(const std::filesystem::path& path, const Tensor& x) {
    const NamedType* known = std::ranges::find(npy_types, detail::stored_type(x.dtype()), &NamedType::type);
    require(known != std::end(npy_types), path.string(), "NumPy has no {}; convert the tensor to float32",
            x.dtype());
    require(x.shape().size() <= detail::max_stored_rank, path.string(),
            "the tensor has {} axes, and the limit is {}", x.rank(), detail::max_stored_rank);
    std::string lengths;
    for (const std::int64_t length : x.shape()) lengths += fmt::format("{}, ", length);
    std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                     known->type.bytes == 1 ? '|' : '<', known->name, lengths);
    const std::size_t unpadded = length_offset + sizeof(std::uint16_t) + header.size() + 1;
    header.append(data_alignment - unpadded % data_alignment, ' ').push_back('\n');
    const auto length = static_cast<std::uint16_t>(header.size());
    constexpr std::uint8_t version[] = {1, 0};

    detail::AtomicFile file(path);
    file.write(magic);
    file.write(version, sizeof version);
    file.write(&length, sizeof length);
    file.write(header);
    file.write(detail::RowMajorBytes(x).view());
    file.commit();
}

}  // namespace tilegrad
