// The format: two zero bytes, a type code, the rank, each length in 4 bytes, then the data. All is big-endian.
#include "tilegrad/io/idx.hpp"

#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/io/formats.hpp"
#include "tilegrad/io/stored.hpp"

namespace tilegrad {
namespace {

using detail::require;
using detail::StoredType;
using Kind = StoredType::Kind;

struct CodedType {
    std::uint8_t code;
    StoredType type;
};
constexpr CodedType idx_types[] = {{0x08, {Kind::Unsigned, 1}}, {0x09, {Kind::Signed, 1}},
                                   {0x0B, {Kind::Signed, 2}},   {0x0C, {Kind::Signed, 4}},
                                   {0x0D, {Kind::Float, 4}},    {0x0E, {Kind::Float, 8}}};

/// A file's bytes, unpacked if they are gzip's.
class Stream {
public:
    explicit Stream(const std::filesystem::path& path) : name_(path.string()) {
        require(detail::InputFile(path).size() > 0, name_, "the file is empty");
        file_.reset(gzopen(path.c_str(), "rb"));
        require(file_ != nullptr, name_, "cannot open it");
    }

    /// The next `count` bytes, or as many as are left. Memory grows with what arrives, as `count` may be a lie.
    std::vector<std::uint8_t> read_up_to(std::uint64_t count) {
        constexpr std::uint64_t piece = 1 << 20;
        std::vector<std::uint8_t> bytes;
        while (bytes.size() < count) {
            const std::size_t done = bytes.size();
            const auto wanted = static_cast<unsigned>(std::min(piece, count - done));
            bytes.resize(done + wanted);
            const int got = gzread(file_.get(), bytes.data() + done, wanted);
            require_no_error();
            bytes.resize(done + static_cast<std::size_t>(got));
            if (got == 0) break;
        }
        return bytes;
    }

    std::vector<std::uint8_t> read(std::uint64_t count, std::string_view what) {
        std::vector<std::uint8_t> bytes = read_up_to(count);
        require(bytes.size() == count, name_,
                "the file is truncated or corrupt: {} takes {} bytes, but only {} are left", what, count,
                bytes.size());
        return bytes;
    }

private:
    void require_no_error() const {
        int code = Z_OK;
        const char* message = gzerror(file_.get(), &code);
        require(code != Z_BUF_ERROR, name_, "the file is truncated: its gzip stream has no end");
        require(code == Z_OK, name_, "cannot unpack {}", message);
    }

    std::string name_;
    std::unique_ptr<gzFile_s, int (*)(gzFile)> file_{nullptr, gzclose};
};

}  // namespace

Tensor load_idx(const std::filesystem::path& path) {
    const std::string name = path.string();
    Stream stream(path);
    const std::vector<std::uint8_t> start = stream.read(4, "the IDX signature");
    if (start[0] != 0 || start[1] != 0) {
        const detail::Format other = detail::format_of(detail::InputFile(path));
        require(other.name.empty() || other.name == detail::gzip_format, name, "not an IDX file, but {}; {}",
                other.name, other.advice);
        detail::fail(name, "not an IDX file: it does not start with two zero bytes");
    }
    const CodedType* known = std::ranges::find(idx_types, start[2], &CodedType::code);
    require(known != std::end(idx_types), name, "the dtype code is {:#04x}; IDX has 0x08, 0x09 and 0x0b to 0x0e",
            start[2]);

    Shape shape(start[3], 0);
    for (std::int64_t& length : shape) {
        for (const std::uint8_t byte : stream.read(4, "the length of an axis")) length = length * 256 + byte;
    }
    const std::vector<std::uint8_t> data =
        stream.read(detail::stored_bytes(name, shape, known->type), "an array of shape " + to_string(shape));
    // Reading to the end also has zlib test the checksum.
    require(stream.read_up_to(1).empty(), name, "more bytes follow the {} that an array of shape {} takes",
            data.size(), shape);
    return detail::read_stored(name, shape, known->type, true,
                               [&](void* target, std::size_t count) { std::memcpy(target, data.data(), count); });
}

}  // namespace tilegrad
