// Weights as other tools save them: in shards, in .npz archives, and in formats that are not read.
#include "io/bytes.hpp"
#include "support/warnings.hpp"
#include "tilegrad/framework/format.hpp"
#include "tilegrad/io/idx.hpp"
#include "tilegrad/io/image.hpp"
#include "tilegrad/io/npy.hpp"
#include "tilegrad/io/safetensors.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
using namespace std::string_literals;
namespace fs = std::filesystem;

namespace {

const std::string index_name = "model.safetensors.index.json";

void check_sharded_weights(const NamedTensors& weights) {
    CHECK(weights.size() == 3);
    CHECK(same_bits(weights.at("a.weight"), full({4}, 0)));
    CHECK(same_bits(weights.at("a.bias"), full({4}, 1)));
    CHECK(same_bits(weights.at("b"), full({4}, 2)));
}

NamedTensors load_index(const fs::path& folder, const std::string& weight_map) {
    return load_safetensors(write_bytes(folder / index_name, R"({"weight_map": {)" + weight_map + "}}"));
}

/// An archive whose directory gives its first entry another number at `offset`.
std::string with_directory_field(std::string archive, std::size_t offset, std::uint32_t number) {
    return archive.replace(archive.find("PK\1\2") + offset, 4, reinterpret_cast<const char*>(&number), 4);
}

}  // namespace

TEST_CASE("Hugging Face's index loads its shards") {
    const fs::path index = fixture("sharded/" + index_name);
    check_sharded_weights(load_safetensors(index));
    CHECK(load_safetensors_metadata(index) == Metadata{{"total_size", "48"}});

    // Its download cache links each name to a file in one other folder.
    const TemporaryFolder folder;
    fs::create_directories(folder / "snapshots/main");
    for (const fs::path& file : fs::directory_iterator(fixture("sharded"))) {
        const std::string blob = "blobs/" + std::to_string(fs::hash_value(file));
        write_bytes(folder / blob, (file == index ? "\xEF\xBB\xBF\r\n" : "") + read_bytes(file));
        fs::create_symlink("../../" + blob, folder / "snapshots/main" / file.filename());
    }
    check_sharded_weights(load_safetensors(folder / "snapshots/main" / index_name));
}

TEST_CASE("a safetensors file whose length starts like JSON is no index") {
    const TemporaryFolder folder;
    std::string header = "{}";
    header.resize('{', ' ');
    CHECK(load_safetensors(write_bytes(folder / "w", "{\0\0\0\0\0\0\0"s + header)).empty());
}

TEST_CASE("the index decides which shard a tensor comes from, and what does not fit is named") {
    const TemporaryFolder folder;
    fs::create_directory(folder / "parts");
    save_safetensors(folder / "old", {{"x", zeros({1})}, {"y", zeros({1})}});
    save_safetensors(folder / "parts/new", {{"y", ones({1})}});
    CHECK(has_values(load_index(folder.path(), R"("x": "./old", "y": "parts/new")").at("y"), {1}));
    CHECK(load_index(folder.path(), R"("x": "./old", "y": "old")").size() == 2);
    CHECK_WARNS(load_index(folder.path(), R"("x": "old")"), index_name, "'y'", "left out");
    CHECK_FAILS(load_index(folder.path(), R"("z": "old")"), index_name, "old", "lacks the tensor 'z'");
    CHECK_FAILS(load_index(folder.path(), R"("x": "old", "z": "unfetched")"), index_name, "unfetched",
                "No such file");
    CHECK_FAILS(load_index(folder.path(), R"("x": 3)"), index_name, "'x'", "a file's name");
    CHECK_FAILS(load_index(folder.path(), R"("x": ")" + index_name + '"'), "its shard", "JSON");
    fs::copy(fixture("weights.pt"), folder / "pytorch_model.bin");
    CHECK_FAILS(load_index(folder.path(), R"("b": "pytorch_model.bin")"), "pytorch_model.bin", "torch.save");
}

TEST_CASE("shards lie in the index's folder") {
    const TemporaryFolder folder;
    save_safetensors(folder / "outside", {{"x", ones({1})}});
    fs::create_directory(folder / "model");
    fs::create_symlink(folder / "outside", folder / "model/link");
    for (const std::string& location : {"../outside"s, "a/../../outside"s, (folder / "outside").string(), "link"s})
        CHECK_FAILS(load_index(folder / "model", R"("x": ")" + location + '"'), index_name, "outside the model's");
    CHECK_FAILS(load_index(folder / "model", R"("x": "")"), "no valid location");
    CHECK_FAILS(load_index(folder / "model", R"("x": "a\u0000b")"), "no valid location");
}

TEST_CASE("damaged and oversized indexes are refused") {
    const Reader read = load_safetensors;
    CHECK(refuses_truncations(read, read_bytes(fixture("sharded/" + index_name))));
    CHECK(refuses(read, "// A comment.\n{}", "nor an index in JSON"));
    CHECK(refuses(read, R"({"hidden_size": 768})", "weight_map"));
    CHECK(refuses(read, R"({"weight_map": )" + std::string(50'000, '[') + std::string(50'000, ']') + "}",
                  "limit of 64"));
    const TemporaryFolder folder;
    std::string many;
    for (int i = 0; i <= 10'000; ++i) many += fmt::format(R"({0}"{1}": "{1}")", i == 0 ? "" : ",", i);
    CHECK_FAILS(load_index(folder.path(), many), "limit of 10000");
    fs::resize_file(folder / index_name, 100'000'001);
    CHECK_FAILS(read(folder / index_name), "the limit is 100000000");
}

TEST_CASE("an index reads as an editor saved it, or the error names the cause") {
    const TemporaryFolder folder;
    const fs::path index = folder / "meine Modelle, größer" / index_name;
    fs::copy(fixture("sharded"), index.parent_path());
    const std::string text = read_bytes(index);
    check_sharded_weights(load_safetensors(write_bytes(index, as_on_windows(text))));
    for (const std::string& wide : in_utf16(text)) CHECK(refuses(load_safetensors, wide, "UTF-16"));
    save_safetensors(index.parent_path() / "Teil 1 – groß", {{"x", ones({1})}});
    CHECK(load_index(index.parent_path(), R"("x": "Teil 1 \u2013 groß")").size() == 1);
}

TEST_CASE("JSON past a limit is refused before it is parsed") {
    // The brackets never close, so a parser would call these truncated.
    CHECK(refuses(load_safetensors, R"({"weight_map": )" + std::string(64, '['), "limit of 64"));
    CHECK(refuses(load_safetensors, std::string("{").append(16'000'000, ','), "limit of 16000000"));

    const TemporaryFolder folder;
    const std::string brackets = "\\\"" + std::string(100, '[');
    const std::string index = R"({"weight_map": {}, "metadata": {"a\\": ")" + brackets + R"("}})";
    CHECK(load_safetensors_metadata(write_bytes(folder / index_name, index)).at("a\\") == brackets.substr(1));
    CHECK_FAILS(load_index(folder.path(), R"("x": ")" + std::string(4097, 'a') + '"'), "1 to 4096 bytes");
}

TEST_CASE("NumPy's archives load, stored or compressed") {
    const NamedTensors arrays = load_npz(fixture(GENERATE("stored.npz", "compressed.npz")));
    std::vector<std::int64_t> counting = arange(24).to_vector<std::int64_t>();
    const Tensor values = from_vector(counting, {2, 3, 4});
    CHECK(arrays.size() == 4);
    CHECK(same_bits(arrays.at("arr_0"), values));
    CHECK(same_bits(arrays.at("größe/x"), values.to(DType::Float32)));
    CHECK(same_bits(arrays.at("none"), zeros({0, 2}, DType::Float64)));
    CHECK(same_bits(arrays.at("step"), full({}, -7, DType::Int32)));
}

TEST_CASE("one array can be read from an archive that holds strings") {
    const fs::path path = fixture("with_strings.npz");
    CHECK_FAILS(load_npz(path), "with_strings.npz", "'names'", "'<U3'", "load_npz_array");
    CHECK(same_bits(load_npz_array(path, "zeros"), zeros({300'000}, DType::UInt8)));
    CHECK_FAILS(load_npz_array(path, "ones"), "no array 'ones'", "'names' 'zeros'");
}

TEST_CASE("damaged archives are refused") {
    const Reader read = load_npz;
    const std::string stored = read_bytes(fixture("stored.npz"));
    const std::string compressed = read_bytes(fixture("compressed.npz"));
    CHECK(refuses_truncations(read, compressed));
    CHECK(survives_damage(read, compressed));
    constexpr std::size_t checksum = 16;
    constexpr std::size_t packed_size = 20;
    constexpr std::size_t size = 24;
    for (const std::string& archive : {stored, compressed}) {
        CHECK(refuses(read, with_directory_field(archive, checksum, 1), "CRC"));
        CHECK(refuses(read, with_directory_field(archive, size, 2'000'000'000), "cannot hold"));
        CHECK(refuses(read, with_directory_field(archive, packed_size, 2'000'000'000), "cannot hold"));
    }
    std::string twice = stored;
    CHECK(refuses(read, twice.replace(twice.rfind("step.npy"), 4, "none"), "'none.npy' twice"));
    std::string foreign = stored;
    CHECK(refuses(read, foreign.replace(foreign.rfind("step.npy"), 8, "step.txt"), "'step.txt'"));
}

TEST_CASE("a file that is given to the wrong reader is named, with the way to read it") {
    const std::map<std::string, Reader> readers = {{"load_safetensors", load_safetensors},
                                                   {"load_npy", load_npy},
                                                   {"load_npz", load_npz},
                                                   {"load_idx", load_idx},
                                                   {"load_image", [](const fs::path& path) { load_image(path); }}};
    struct Mistake {
        std::string file;
        std::string format;
        std::string cure;
    };
    for (const Mistake& mistake : std::vector<Mistake>{{"weights.pt", "a PyTorch file", "save_file(torch.load("},
                                                       {"old_weights.pth", "old format", "save_file(torch.load("},
                                                       {"stored.npz", "a NumPy .npz", "load_npz"},
                                                       {"float32.npy", "a NumPy .npy", "load_npy"},
                                                       {"torch.safetensors", "a safetensors", "load_safetensors"},
                                                       {"sharded/" + index_name, "JSON", "load_safetensors"},
                                                       {"../../onnx/files/pytorch.onnx", "ONNX", "onnx::load"},
                                                       {"grey.png", "a PNG", "load_image"},
                                                       {"black.bmp", "a BMP", "convert it to PNG"},
                                                       {"black.gif", "a GIF", "convert it to PNG"},
                                                       {"black.tif", "a TIFF", "convert it to PNG"},
                                                       {"black.webp", "a WebP", "convert it to PNG"}}) {
        for (const auto& reader : readers) {
            if (reader.first == mistake.cure) continue;
            INFO(reader.first << " of " << mistake.file);
            CHECK_FAILS(reader.second(fixture(mistake.file)), mistake.file, mistake.format, mistake.cure);
        }
    }
    CHECK(refuses(load_safetensors, "<!doctype html>", "a web page"));
    CHECK(refuses(load_npz, "version https://git-lfs", "git lfs pull"));
}
