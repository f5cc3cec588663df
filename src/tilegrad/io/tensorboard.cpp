// TensorBoard's event files: TFRecord framing around `Event` messages in protobuf's wire format. Four fields do
// not warrant making every user link protobuf.
#include <unistd.h>

#include <atomic>
#include <bit>
#include <chrono>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/io/metrics.hpp"

namespace tilegrad {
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

}  // namespace

TensorBoardWriter::TensorBoardWriter(const std::filesystem::path& folder, const MetricsOptions& options) {
    // TensorBoard reads the files of a folder in the order of their names.
    static std::atomic<int> writers = 0;
    open_to_append(folder / fmt::format("events.out.tfevents.{:.6f}.{}.{}", wall_time(), getpid(), writers++));
    append(event_record(0, bytes_field(field::file_version, "brain.Event:2")));
    // A session's start makes TensorBoard drop what earlier files hold from that step on.
    append(event_record(options.resume_after ? *options.resume_after + 1 : 0,
                        bytes_field(field::session_log, integer_field(field::status, session_start))));
}

std::string TensorBoardWriter::encode(std::string_view name, double value, std::int64_t step) const {
    const std::string scalar =
        bytes_field(field::tag, name) + float_field(field::simple_value, static_cast<float>(value));
    return event_record(step, bytes_field(field::summary, bytes_field(field::value, scalar)));
}

}  // namespace tilegrad
