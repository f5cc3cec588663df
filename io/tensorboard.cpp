// TensorBoard's event files: TFRecord framing around `Event` messages in protobuf's wire format. Four fields do
// not warrant making every user link protobuf.
#include <unistd.h>

#include <atomic>
#include <bit>
#include <chrono>
#include <cstring>
#include <regex>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/io/file.hpp"
#include "tilegrad/io/metrics.hpp"

namespace tilegrad {
namespace fs = std::filesystem;
namespace {

namespace field {
constexpr unsigned wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7;  // Of Event.
constexpr unsigned value = 1;                                                                // Of Summary.
constexpr unsigned tag = 1, simple_value = 2;                                                // Of Summary.Value.
constexpr unsigned status = 1;                                                               // Of SessionLog.
}  // namespace field
constexpr unsigned session_start = 1;

template <class Word>
std::string little_endian(Word word) {
    std::string bytes;
    for (std::size_t i = 0; i < sizeof word; ++i) bytes += static_cast<char>(word >> (8 * i));
    return bytes;
}

std::string varint(std::uint64_t number) {
    std::string bytes;
    for (; number >= 0x80; number >>= 7U) bytes += static_cast<char>(number | 0x80U);
    return bytes + static_cast<char>(number);
}

std::string integer_field(unsigned number, std::int64_t value) { return varint(number << 3U) + varint(value); }

std::string double_field(unsigned number, double value) {
    return varint(number << 3U | 1U) + little_endian(std::bit_cast<std::uint64_t>(value));
}

std::string bytes_field(unsigned number, std::string_view bytes) {
    return varint(number << 3U | 2U) + varint(bytes.size()) + std::string(bytes);
}

std::string float_field(unsigned number, float value) {
    return varint(number << 3U | 5U) + little_endian(std::bit_cast<std::uint32_t>(value));
}

/// CRC-32C, which is not zlib's CRC-32, masked as TFRecord wants it.
std::string checksum(std::string_view bytes) {
    std::uint32_t crc = ~0U;
    for (const char byte : bytes) {
        crc ^= static_cast<unsigned char>(byte);
        for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0x82F63B78U);
    }
    return little_endian<std::uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8U);
}

double wall_time() {
    return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string event_record(std::int64_t step, const std::string& content) {
    const std::string event =
        double_field(field::wall_time, wall_time()) + integer_field(field::step, step) + content;
    const std::string length = little_endian<std::uint64_t>(event.size());
    return length + checksum(length) + event + checksum(event);
}

/// Cuts a varint off `bytes`.
std::uint64_t take_varint(std::string_view& bytes) {
    std::uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
        const auto byte = static_cast<std::uint8_t>(bytes.front());
        bytes.remove_prefix(1);
        number |= std::uint64_t{byte & 0x7FU} << shift;
        if (byte < 0x80) break;
    }
    return number;
}

/// Whether an event, with its fields in the order of `event_record`, holds a value for a step after `last`.
bool is_value_after(std::string_view event, std::int64_t last) {
    event.remove_prefix(std::min(event.size(), 1 + sizeof(double)));
    if (take_varint(event) != field::step << 3U) return false;
    return static_cast<std::int64_t>(take_varint(event)) > last && take_varint(event) >> 3U == field::summary;
}

void drop_values_after(const fs::path& path, std::int64_t last) {
    constexpr std::size_t length_bytes = 8;
    constexpr std::size_t checksum_bytes = 4;
    constexpr std::size_t frame_bytes = length_bytes + 2 * checksum_bytes;
    const detail::InputFile file(path);
    const std::string content = file.read_string(0, file.size(), "events");
    std::string_view rest = content;
    std::string kept;
    while (rest.size() >= frame_bytes &&
           checksum(rest.substr(0, length_bytes)) == rest.substr(length_bytes, checksum_bytes)) {
        std::uint64_t length = 0;
        std::memcpy(&length, rest.data(), length_bytes);
        if (length > rest.size() - frame_bytes) break;
        if (!is_value_after(rest.substr(length_bytes + checksum_bytes, length), last))
            kept += rest.substr(0, frame_bytes + length);
        rest.remove_prefix(frame_bytes + length);
    }
    kept += rest;  // What a kill cut short, or damage. TensorBoard stops there too.
    if (kept.size() == content.size()) return;
    detail::AtomicFile shorter(path);
    shorter.write(kept);
    shorter.commit();
}

/// The event files that we wrote in `folder`. Other programs put a host's name where ours have microseconds.
std::vector<fs::path> own_event_files(const fs::path& folder) {
    static const std::regex own_name(R"(events\.out\.tfevents\.\d+\.\d{6}\.\d+\.\d+)");
    std::vector<fs::path> files;
    std::error_code absent;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder.empty() ? "." : folder, absent)) {
        if (entry.is_regular_file(absent) && std::regex_match(entry.path().filename().string(), own_name))
            files.push_back(entry.path());
    }
    return files;
}

}  // namespace

TensorBoardWriter::TensorBoardWriter(const std::filesystem::path& folder, const MetricsOptions& options) {
    // TensorBoard's default loader ignores the session's start below, and shows whatever the files hold.
    if (options.resume_after) {
        for (const fs::path& earlier : own_event_files(folder)) drop_values_after(earlier, *options.resume_after);
    }
    // TensorBoard reads the files of a folder in the order of their names.
    static std::atomic<int> writers = 0;
    open_to_append(folder / fmt::format("events.out.tfevents.{:.6f}.{}.{}", wall_time(), getpid(), writers++));
    append(event_record(0, bytes_field(field::file_version, "brain.Event:2")));
    // A session's start makes TensorBoard's Python loader drop what earlier files hold from that step on.
    append(event_record(options.resume_after ? *options.resume_after + 1 : 0,
                        bytes_field(field::session_log, integer_field(field::status, session_start))));
}

std::string TensorBoardWriter::encode(std::string_view name, double value, std::int64_t step) const {
    const std::string scalar =
        bytes_field(field::tag, name) + float_field(field::simple_value, static_cast<float>(value));
    return event_record(step, bytes_field(field::summary, bytes_field(field::value, scalar)));
}

}  // namespace tilegrad
