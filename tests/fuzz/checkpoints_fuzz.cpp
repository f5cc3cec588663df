// Checkpoints. An input chooses changes to the tensors of a good one; arrays_fuzz.cpp covers the file around them.
#include "fuzz/choices.hpp"
#include "fuzz/harness.hpp"
#include "tilegrad/tilegrad.hpp"

namespace tilegrad::fuzzing {
namespace fs = std::filesystem;
namespace {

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

}  // namespace

void try_input(std::string_view bytes) { resume_from(scratch_file(changed_checkpoint(Choices(bytes)))); }

std::vector<std::string> seeds() {
    std::vector<std::string> all(16);
    for (std::size_t seed = 0; seed < all.size(); ++seed) all[seed] = noise(seed, 24);
    return all;
}

}  // namespace tilegrad::fuzzing
