// npy, IDX, safetensors and checkpoints. An input is a file for all these readers, unless its first byte asks for
// a frame that changed bytes would otherwise break: a length, a checksum, or a checkpoint's names.
#include <zlib.h>

#include "fuzz/choices.hpp"
#include "fuzz/harness.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tilegrad::fuzzing {
namespace fs = std::filesystem;
using namespace std::string_literals;
namespace {

constexpr char json_header = '{';
constexpr char to_be_gzipped = 'z';
constexpr char changes_to_a_checkpoint = 'c';

/// One of each kind of thing that a checkpoint tracks.
struct Run {
    nn::Linear model{2, 1};
    optim::Adam optimizer{model.parameters()};
    optim::Schedule schedule{optimizer, optim::warm_up(2, optim::cosine(5))};
    DataLoader loader{TensorDataset(ones({3, 2})), {.batch_size = 2, .shuffle = true, .prefetch = 0}};
    std::int64_t count = 0;
    std::vector<float> losses{1, 2};

    Checkpoint checkpoint(const fs::path& file) {
        Checkpoint all(file);
        all.track("m", model).track("o", optimizer).track("s", schedule).track("d", loader);
        all.track("c", count).track("l", losses);
        return all;
    }

    std::string saved() {
        checkpoint(scratch_path("saved")).save();
        return contents(scratch_path("saved"));
    }

    void train_an_epoch() {
        for (const Batch& batch : loader) {
            Tape tape;
            tape.backward(sum(model(batch.input)));
            optimizer.step();
            schedule.step();
        }
    }
};

/// A run must go on from whatever it accepts, and be left as it was by whatever it refuses.
void resume_from(const fs::path& file) {
    Run run;
    const std::string before = run.saved();
    if (reads(file, [&] { run.checkpoint(file).load(); })) {
        computes([&] { run.train_an_epoch(); });
    } else if (run.saved() != before) {
        report_finding("a checkpoint was refused, but changed the run");
    }
}

std::string changed_checkpoint(Choices choices) {
    static const fs::path original = scratch_file(Run().saved(), "checkpoint");
    static const Metadata metadata = load_safetensors_metadata(original);
    NamedTensors state = load_safetensors(original);
    choices.choose_odds();
    computes([&] {
        do {
            const auto [key, value] = choices.among(state);
            state[key] = choices.one_in(4) ? choices.tensor() : choices.tensor(value.shape(), value.dtype());
            if (choices.one_in(16)) state.erase(key);
        } while (!state.empty() && choices.one_in(2));
    });
    save_safetensors(scratch_path("saved"), state, metadata);
    return contents(scratch_path("saved"));
}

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
    if (bytes.starts_with(changes_to_a_checkpoint)) return changed_checkpoint(Choices(bytes.substr(1)));
    return std::string(bytes);
}

void read_every_value(const Tensor& x) { static_cast<void>(x.to_vector<std::uint8_t>()); }

}  // namespace

void try_input(std::string_view bytes) {
    const fs::path file = scratch_file(framed(bytes));
    reads(file, [&] { read_every_value(load_npy(file)); });
    reads(file, [&] { read_every_value(load_idx(file)); });
    const bool has_tensors = reads(file, [&] {
        for (const auto& [name, x] : load_safetensors(file)) read_every_value(x);
    });
    if (has_tensors && load_safetensors_metadata(file).contains("tilegrad_checkpoint")) resume_from(file);
}

std::vector<std::string> seeds() {
    std::vector<std::string> all = test_files("io/files", {".npy", ".gz", ".safetensors"});
    for (const DType dtype : {DType::Bool, DType::UInt8, DType::Int32, DType::Int64, DType::Float16}) {
        save_npy(scratch_path("saved"), ones({2, 1, 2}, dtype));
        all.push_back(contents(scratch_path("saved")));
    }
    const std::string idx = "\0\0\x0b\2\0\0\0\1\0\0\0\2wxyz"s;
    all.push_back(idx);
    all.push_back(to_be_gzipped + idx);
    all.emplace_back(R"({"x":{"dtype":"U16","shape":[2,1],"data_offsets":[0,4]},"__metadata__":{"a":"b"}})"
                     "\nabcd");
    all.push_back(Run().saved());
    for (std::uint64_t seed = 0; seed < 4; ++seed) all.push_back(changes_to_a_checkpoint + noise(seed, 24));
    return all;
}

}  // namespace tilegrad::fuzzing
