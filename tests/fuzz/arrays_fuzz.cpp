// npy, npz, IDX and safetensors. An input is a file for all these readers, unless its first byte asks
// for a frame that changed bytes would otherwise break: a length or a checksum.
#include <zlib.h>

#include "fuzz/harness.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tilegrad::fuzzing {
namespace fs = std::filesystem;
using namespace std::string_literals;
namespace {

constexpr char json_header = '{';
constexpr char to_be_gzipped = 'z';

std::string gzipped(std::string_view bytes) {
    gzFile file = gzopen(scratch_path("saved").c_str(), "wb1");
    gzfwrite(bytes.data(), 1, bytes.size(), file);
    gzclose(file);
    return contents(scratch_path("saved"));
}

/// A safetensors file from its header, a line break, and its data.
std::string with_header_length(std::string_view bytes) {
    const std::uint64_t length = std::min(bytes.find('\n'), bytes.size());
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + std::string(bytes).erase(length, 1);
}

std::string framed(std::string_view bytes) {
    if (bytes.starts_with(json_header)) return with_header_length(bytes);
    if (bytes.starts_with(to_be_gzipped)) return gzipped(bytes.substr(1));
    return std::string(bytes);
}

void read_every_value(const Tensor& x) { static_cast<void>(x.to_vector<std::uint8_t>()); }

}  // namespace

void try_input(std::string_view bytes) {
    const fs::path file = scratch_file(framed(bytes));
    reads(file, [&] {
        for (const auto& [name, x] : load_npz(file)) read_every_value(x);
    });
    reads(file, [&] { read_every_value(load_npy(file)); });
    reads(file, [&] { read_every_value(load_idx(file)); });
    reads(file, [&] {
        for (const auto& [name, x] : load_safetensors(file)) read_every_value(x);
        load_safetensors_metadata(file);
    });
}

std::vector<std::string> seeds() {
    std::vector<std::string> all = test_files("io/files", {".npy", ".npz", ".pt", ".pth", ".gz", ".safetensors"});
    for (const DType dtype : {DType::Bool, DType::UInt8, DType::Int32, DType::Int64, DType::Float16}) {
        save_npy(scratch_path("saved"), ones({2, 1, 2}, dtype));
        all.push_back(contents(scratch_path("saved")));
    }
    const std::string idx = "\0\0\x0b\2\0\0\0\1\0\0\0\2wxyz"s;
    all.push_back(idx);
    all.push_back(to_be_gzipped + idx);
    all.emplace_back(R"({"x":{"dtype":"U16","shape":[2,1],"data_offsets":[0,4]},"__metadata__":{"a":"b"}})"
                     "\nabcd");
    return all;
}

}  // namespace tilegrad::fuzzing
