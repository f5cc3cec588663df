// Reads event files as TensorBoard's default loader does, which `./run parity` runs itself.
#pragma once

#include <cstring>
#include <map>
#include <set>

#include "io/bytes.hpp"

namespace tilegrad::testing {

/// The fields of a protobuf message by number: the value of an integer, and the bytes of anything else.
struct ProtobufFields {
    std::map<std::uint64_t, std::uint64_t> integers;
    std::map<std::uint64_t, std::string> bytes;

    explicit ProtobufFields(const std::string& message) {
        std::size_t at = 0;
        const auto varint = [&] {
            std::uint64_t number = 0;
            for (unsigned shift = 0;; shift += 7) {
                const auto byte = static_cast<std::uint8_t>(message.at(at++));
                number |= std::uint64_t{byte % 128U} << shift;
                if (byte < 128) return number;
            }
        };
        while (at < message.size()) {
            const std::uint64_t key = varint();
            if (key % 8 == 0) {
                integers[key / 8] = varint();
                continue;
            }
            const std::size_t length = key % 8 == 1 ? 8 : key % 8 == 5 ? 4 : varint();
            bytes[key / 8] = message.substr(at, length);
            at += length;
        }
    }
};

using Curve = std::map<std::int64_t, float>;

/// The curve of each name. A value replaces those from its step on, and the start of a session means nothing.
inline std::map<std::string, Curve> curves_in(const std::filesystem::path& folder) {
    std::map<std::string, Curve> curves;
    for (const auto& path : std::set<std::filesystem::path>(std::filesystem::directory_iterator(folder), {})) {
        const std::string file = read_bytes(path);
        std::uint64_t length = 0;
        for (std::size_t at = 0; at + 16 <= file.size(); at += 16 + length) {
            std::memcpy(&length, &file[at], sizeof length);
            if (at + 16 + length > file.size()) break;
            ProtobufFields event(file.substr(at + 12, length));
            if (!event.bytes.contains(5)) continue;
            const ProtobufFields value(ProtobufFields(event.bytes[5]).bytes.at(1));
            const auto step = static_cast<std::int64_t>(event.integers[2]);
            Curve& curve = curves[value.bytes.at(1)];
            curve.erase(curve.lower_bound(step), curve.end());
            std::memcpy(&curve[step], value.bytes.at(2).data(), sizeof(float));
        }
    }
    return curves;
}

}  // namespace tilegrad::testing
