#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "io/bytes.hpp"
#include "io/ordinary_user.hpp"
#include "tilegrad/io/idx.hpp"
#include "tilegrad/io/npy.hpp"
#include "tilegrad/io/safetensors.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
using namespace std::string_literals;
namespace fs = std::filesystem;

namespace {

std::string little_endian(std::uint64_t value, std::size_t bytes) {
    return {reinterpret_cast<const char*>(&value), bytes};
}

std::string safetensors_file(const std::string& header, std::size_t data_bytes) {
    return little_endian(header.size(), 8) + header + std::string(data_bytes, '\0');
}

std::string one_tensor(const std::string& dtype, const std::string& shape, const std::string& offsets) {
    return safetensors_file(
        R"({"w":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}}", 8);
}

std::string npy_file(const std::string& dtype, const std::string& shape, const std::string& data) {
    const std::string header = "{'descr': " + dtype + ", 'fortran_order': False, 'shape': " + shape + ", }\n";
    return "\x93NUMPY\2\0"s + little_endian(header.size(), 4) + header + data;
}

std::ptrdiff_t file_count(const fs::path& folder) { return std::distance(fs::directory_iterator(folder), {}); }

/// A 2 by 3 array of bytes from 1 to 6, as Python's gzip.compress packs it.
std::string gzipped_idx() { return read_bytes(fixture("bytes.idx.gz")); }

}  // namespace

TEST_CASE("safetensors from PyTorch load in every dtype") {
    const NamedTensors tensors = load_safetensors(fixture("torch.safetensors"));
    const std::map<std::string, std::string> widened = {
        {"int16", "int32"}, {"uint16", "int32"}, {"uint32", "int64"}, {"uint64", "int64"}};
    CHECK(tensors.size() == 13);
    for (const auto& [name, tensor] : tensors) {
        CHECK(std::string(to_string(tensor.dtype())) == (widened.contains(name) ? widened.at(name) : name));
        CHECK(close(tensor, floats({0, 1, name == "bool" ? 1.0F : 100.0F}, {1, 3}), 0));
    }
    CHECK(load_safetensors_metadata(fixture("torch.safetensors")) == Metadata{{"format", "pt"}});
}

TEST_CASE("safetensors keep values, names and metadata") {
    const TemporaryFolder folder;
    NamedTensors tensors = load_safetensors(fixture("torch.safetensors"));
    tensors["a \"quoted\"\n\\ név"] = randn({2, 3, 4, 5}).to(Layout::ChannelsLast);
    tensors["strided"] = strided_copy(randn({3, 4}));
    tensors["scalar"] = randn({});
    tensors["empty"] = zeros({0, 3});
    const Metadata metadata = {{"note", R"("}, "x": {)"}};
    save_safetensors(folder / "w", tensors, metadata);
    const NamedTensors loaded = load_safetensors(folder / "w");
    CHECK(loaded.size() == tensors.size());
    for (const auto& [name, tensor] : tensors) CHECK(same_bits(loaded.at(name), tensor));
    CHECK(load_safetensors_metadata(folder / "w") == metadata);

    save_safetensors(folder / "w", {});
    CHECK(load_safetensors(folder / "w").empty());
    CHECK_FAILS(save_safetensors(folder / "w", {{"x", Tensor()}}), "tensor 'x' is undefined");
    CHECK_FAILS(save_safetensors(folder / "w", {{"__metadata__", ones({1})}}), "reserves");
    CHECK_FAILS(save_safetensors(folder / "w", {{"\xff", ones({1})}}), "UTF-8");
    CHECK_FAILS(save_safetensors(folder / "missing/w", {}), "there is no folder");
    CHECK_FAILS(save_safetensors(folder.path(), {}), "cannot write");
    CHECK_FAILS(load_safetensors(folder / "missing"), "missing", "No such file");
    CHECK_FAILS(load_safetensors(folder.path()), "a folder");
}

TEST_CASE("damaged safetensors are refused") {
    const Reader read = load_safetensors;
    CHECK(refuses_truncations(read, one_tensor("F32", "[2]", "[0,8]")));
    CHECK(survives_damage(read, one_tensor("F32", "[2]", "[0,8]")));
    CHECK(refuses(read, little_endian(~0ULL, 8) + "{}", "the limit"));
    CHECK(refuses(read, little_endian(90'000'000, 8) + "{}", "truncated"));
    CHECK(refuses(read, "PK\3\4 and so on", "torch.save"));
    CHECK(refuses(read, "version https://git-lfs", "Git LFS"));
    CHECK(refuses(read, safetensors_file("{", 0), "JSON"));
    CHECK(refuses(read, safetensors_file("[]", 0), "object"));
    CHECK(refuses(read, safetensors_file(std::string(100'000, '[') + std::string(100'000, ']'), 0), "limit of 64"));
    CHECK(refuses(read, safetensors_file(R"({"w":3})", 0), "no dtype"));
    CHECK(refuses(read, safetensors_file(R"({"__metadata__":{"a":1}})", 0), "strings"));
    CHECK(refuses(read, one_tensor("F8_E4M3", "[8]", "[0,8]"), "F8_E4M3"));
    CHECK(refuses(read, one_tensor("F64", "[2]", "[0,8]"), "takes 16 bytes"));
    CHECK(refuses(read, one_tensor("F32", "[-2]", "[0,8]"), "shape"));
    CHECK(refuses(read, one_tensor("F32", "[2.5]", "[0,8]"), "shape"));
    CHECK(refuses(read, one_tensor("F32", "[4611686018427387906]", "[0,8]"), "4611686018427387906"));
    CHECK(refuses(read, one_tensor("U8", "[4000000000]", "[0,4000000000]"), "truncated"));
    CHECK(refuses(read, one_tensor("F32", "[2]", "[8,0]"), "data_offsets"));
    CHECK(refuses(read, one_tensor("F32", "[1]", "[4,8]"), "gaps"));
    CHECK(refuses(read, one_tensor("F32", "[1]", "[0,4]"), "4 bytes follow"));
    const std::string entry = R"({"dtype":"F32","shape":[2],"data_offsets":[0,8]})";
    CHECK(refuses(read, safetensors_file(R"({"a":)" + entry + R"(,"b":)" + entry + "}", 8), "overlap"));
}

TEST_CASE("a save that runs out of room leaves the earlier file whole") {
    const TemporaryFolder folder;
    save_safetensors(folder / "w", {{"x", ones({2})}});
    rlimit earlier{};
    getrlimit(RLIMIT_FSIZE, &earlier);
    const rlimit small{.rlim_cur = 1000, .rlim_max = earlier.rlim_max};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    const Verdict refused =
        fails_with([&] { save_safetensors(folder / "w", {{"x", zeros({1000})}}); }, {"cannot write"});
    setrlimit(RLIMIT_FSIZE, &earlier);
    CHECK(refused);
    CHECK(has_values(load_safetensors(folder / "w").at("x"), {1, 1}));
    CHECK(file_count(folder.path()) == 1);
}

TEST_CASE("a save clears what a killed one left, and keeps links and permissions") {
    const TemporaryFolder folder;
    save_safetensors(folder / "w", {});
    fs::permissions(folder / "w", fs::perms::owner_read | fs::perms::owner_write);
    fs::create_symlink("w", folder / "latest");
    write_bytes(folder / ".w.partial", std::string(5000, 'x'));
    save_safetensors(folder / "latest", {{"x", ones({1})}});
    CHECK(fs::is_symlink(folder / "latest"));
    CHECK(load_safetensors(folder / "w").size() == 1);
    CHECK(fs::status(folder / "w").permissions() == (fs::perms::owner_read | fs::perms::owner_write));
    CHECK(file_count(folder.path()) == 2);
}

TEST_CASE("whatever a killed save left does not block the next") {
    const TemporaryFolder folder;
    const OrdinaryUser user(folder);
    save_npy(folder / "w", zeros({1}));
    fs::permissions(folder / "w", fs::perms::owner_read);
    for (const fs::perms left : {fs::perms::owner_read, fs::perms::none}) {
        fs::permissions(write_bytes(folder / ".w.partial", "half"), left);
        save_npy(folder / "w", ones({1}));
        CHECK(has_values(load_npy(folder / "w"), {1}));
        CHECK(fs::status(folder / "w").permissions() == fs::perms::owner_read);
        CHECK(file_count(folder.path()) == 1);
    }
    // A new file does not take the permissions of what was left.
    fs::permissions(write_bytes(folder / ".new.partial", "half"), fs::perms::owner_read);
    save_npy(folder / "new", ones({1}));
    CHECK((fs::status(folder / "new").permissions() & fs::perms::owner_write) != fs::perms::none);

    fs::create_symlink("new", folder / ".w.partial");
    save_npy(folder / "w", zeros({1}));
    CHECK(has_values(load_npy(folder / "new"), {1}));
    fs::create_directory(folder / ".w.partial");
    CHECK_FAILS(save_npy(folder / "w", zeros({1})), ".w.partial is in the way");
}

TEST_CASE("a save through a link to no file writes that file") {
    const TemporaryFolder folder;
    fs::create_directory(folder / "runs");
    fs::create_symlink("runs/latest", folder / "best");
    fs::create_symlink("../runs/7", folder / "runs/latest");
    save_npy(folder / "best", ones({1}));
    CHECK(fs::is_symlink(folder / "best"));
    CHECK(fs::is_symlink(folder / "runs/latest"));
    CHECK(has_values(load_npy(folder / "runs/7"), {1}));

    fs::create_symlink("unmounted/w", folder / "far");
    CHECK_FAILS(save_npy(folder / "far", ones({1})), "far", "there is no folder", "unmounted");
    fs::create_symlink("loop", folder / "loop");
    CHECK_FAILS(save_npy(folder / "loop", ones({1})), "loop", "symbolic links");
    CHECK(fs::is_symlink(folder / "far"));
    CHECK(fs::is_symlink(folder / "loop"));
}

TEST_CASE("saves to one path at once take turns") {
    const TemporaryFolder folder;
    const auto save = [&](std::int64_t length) {
        for (int i = 0; i < 10; ++i) save_npy(folder / "x", full({length}, length));
    };
    {
        const std::jthread other(save, 5000);
        save(7);
    }
    const Tensor x = load_npy(folder / "x");
    CHECK(same_bits(x, full(x.shape(), x.numel())));
}

TEST_CASE("npy files load in either order and endianness") {
    const Tensor expected = arange(24, DType::Float64);
    for (const char* name : {"float32.npy", "fortran_big_endian.npy"}) {
        const Tensor x = load_npy(fixture(name));
        CHECK(x.shape() == Shape{2, 3, 4});
        CHECK(has_values(x, expected.to_vector<double>()));
    }
    const TemporaryFolder folder;
    const auto load = [&](const std::string& bytes) { return load_npy(write_bytes(folder / "x.npy", bytes)); };
    CHECK(same_bits(load(npy_file("'>i2'", "(2L,)", "\xff\xfe\1\0"s)), from_vector({-2, 256}, {2})));
    CHECK(same_bits(load(npy_file("\"|b1\"", "()", "\7")), from_vector({true}, {})));
    CHECK(load(npy_file("'<f2'", "(0, 3)", "")).shape() == Shape{0, 3});
}

TEST_CASE("npy files keep values") {
    const TemporaryFolder folder;
    for (const Tensor& x :
         {strided_copy(randn({3, 4})), arange(5), ones({}, DType::Bool), zeros({0}, DType::Float16)}) {
        save_npy(folder / "x.npy", x);
        CHECK(same_bits(load_npy(folder / "x.npy"), x));
    }
    CHECK_FAILS(save_npy(folder / "x.npy", ones({1}, DType::BFloat16)), "bfloat16", "float32");
}

TEST_CASE("damaged npy files are refused") {
    const Reader read = load_npy;
    CHECK(refuses_truncations(read, read_bytes(fixture("float32.npy"))));
    CHECK(survives_damage(read, read_bytes(fixture("fortran_big_endian.npy"))));
    CHECK(refuses(read, "PK\3\4 and so on", "npz"));
    CHECK(refuses(read, "\x93NUMPY\2\0\xff\xff\xff\xff"s, "truncated"));
    CHECK(refuses(read, npy_file("'<f4'", "(100000, 100000)", "1234"), "truncated"));
    CHECK(refuses(read, npy_file("'<f4'", "(4294967296, 4294967296)", ""), "4294967296"));
    CHECK(refuses(read, npy_file("'<f4'", "(99999999999999999999,)", ""), "shape"));
    CHECK(refuses(read, npy_file("'<f4'", "(-1,)", "1234"), "shape"));
    CHECK(refuses(read, npy_file("'<f2'", "(1,)", "1234"), "4 follow"));
    CHECK(refuses(read, npy_file("'|O'", "(1,)", "1234"), "'|O'"));
    CHECK(refuses(read, npy_file("[('a', '<f4')]", "(1,)", "1234"), "structured"));
    CHECK(refuses(read, npy_file("'<u8'", "(1,)", std::string(8, '\xff')), "too large for int64"));
}

TEST_CASE("IDX files load plain or compressed") {
    const TemporaryFolder folder;
    const auto load = [&](const std::string& bytes) { return load_idx(write_bytes(folder / "x", bytes)); };
    CHECK(same_bits(load(gzipped_idx()), from_vector<std::uint8_t>({1, 2, 3, 4, 5, 6}, {2, 3})));
    CHECK(same_bits(load("\0\0\x0b\1\0\0\0\2\xff\xfe\1\0"s), from_vector({-2, 256}, {2})));
    CHECK(same_bits(load("\0\0\x0d\1\0\0\0\1\x3f\xc0\0\0"s), floats({1.5}, {1})));
}

TEST_CASE("damaged IDX files are refused") {
    const Reader read = load_idx;
    CHECK(refuses_truncations(read, "\0\0\x08\1\0\0\0\3abc"s));
    CHECK(refuses_truncations(read, gzipped_idx()));
    CHECK(survives_damage(read, gzipped_idx()));
    CHECK(refuses(read, "<html>", "not an IDX file"));
    CHECK(refuses(read, "\0\0\x07\0x"s, "0x07"));
    CHECK(refuses(read, "\0\0\x08\2\0\xff\xff\xff\0\0\xff\xff"s + "abc", "truncated"));
    CHECK(refuses(read, "\0\0\x08\3"s + std::string(12, '\xff'), "4294967295"));
    CHECK(refuses(read, "\0\0\x08\1\0\0\0\2abc"s, "more bytes follow"));
    std::string wrong_checksum = gzipped_idx();
    wrong_checksum[wrong_checksum.size() - 6] ^= 1;
    CHECK(refuses(read, wrong_checksum, "incorrect data check"));
}
