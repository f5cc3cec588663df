// Checkpoints, metrics and the progress display.
#include <pty.h>
#include <unistd.h>

#include <cmath>
#include <fstream>

#include "io/bytes.hpp"
#include "support/testing.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

/// A run in which every kind of state matters: shuffling, dropout, running statistics, momentum and a schedule.
struct Run {
    nn::Sequential model;
    optim::AdamW optimizer{model.parameters(), {.lr = 0.05}};
    optim::Schedule schedule{optimizer, optim::one_cycle(12)};
    DataLoader loader{FunctionDataset(14, [](std::int64_t) { return Example{randn({3}), randn({1})}; }),
                      {.batch_size = 4, .shuffle = true}};
    std::vector<float> losses;
    Checkpoint checkpoint;

    explicit Run(const std::filesystem::path& path, int width = 8)
        : model(nn::Linear(3, width), nn::BatchNorm1d(width), nn::Dropout(0.3), nn::Linear(width, 1)),
          checkpoint(path) {
        checkpoint.track("loader", loader).track("losses", losses).track("schedule", schedule);
        checkpoint.track("model", model).track("optimizer", optimizer);
    }

    void train_until(std::size_t steps) {
        while (losses.size() < steps) {
            for (const auto& [x, y] : loader) {
                Tape tape;
                const Tensor loss = mse_loss(model(x), y);
                tape.backward(loss);
                optimizer.step();
                optimizer.zero_grad();
                schedule.step();
                losses.push_back(loss.item<float>());
                if (losses.size() == steps) return checkpoint.save();
            }
        }
    }
};

std::string progress_text(const std::function<void(std::FILE*)>& use) {
    const TemporaryFolder folder;
    std::FILE* log = std::fopen((folder / "log").c_str(), "w");
    use(log);
    std::fclose(log);
    return read_bytes(folder / "log");
}

}  // namespace

TEST_CASE("a run resumed at any step ends with the bits of one that never stopped") {
    const TemporaryFolder folder;
    manual_seed(1);
    Run(folder / "unbroken").train_until(12);
    for (std::size_t stop = 1; stop < 12; ++stop) {
        manual_seed(1);
        Run(folder / "resumed").train_until(stop);
        manual_seed(99);
        Run resumed(folder / "resumed");
        resumed.checkpoint.load();
        resumed.train_until(12);
        INFO("stopped after " << stop);
        CHECK((read_bytes(folder / "resumed") == read_bytes(folder / "unbroken")));
    }
}

TEST_CASE("a checkpoint that does not fit names every part at fault, and changes none") {
    const TemporaryFolder folder;
    Run(folder / "narrow").train_until(5);
    Run wide(folder / "narrow", 9);
    double best = 0.5;
    wide.checkpoint.track("best", best);
    const RandomState random = random_state();
    const double lr = wide.optimizer.lr();
    CHECK_FAILS(wide.checkpoint.load(), "narrow", "model: ", "0.weight is (8, 3), expected (9, 3)",
                "optimizer: ", "best: nothing was saved");
    CHECK(wide.losses.empty());
    CHECK(wide.loader.epoch() == 0);
    CHECK(wide.schedule.steps_taken() == 0);
    CHECK(wide.optimizer.lr() == lr);
    CHECK(random_state() == random);
}

TEST_CASE("a checkpoint keeps numbers, and a reader may take only some parts") {
    const TemporaryFolder folder;
    std::int64_t count = (std::int64_t{1} << 60) + 1;
    double best = 0.1;
    Checkpoint(folder / "file").track("count", count).track("best", best).save();
    std::int64_t count_read = 0;
    Checkpoint(folder / "file").track("count", count_read).load();
    CHECK(count_read == count);
    std::vector<float> list;
    CHECK_FAILS(Checkpoint(folder / "file").track("best", list).load(), "best", "a list of numbers");
    CHECK_FAILS(Checkpoint(folder / "file").track("a.b", best), "no dot");
    CHECK_FAILS(Checkpoint(folder / "file").track("a", best).track("a", count), "already tracked");
}

TEST_CASE("a saved number loads into another type only if that can hold it") {
    const TemporaryFolder folder;
    int epoch = -7;
    std::int64_t large = std::int64_t{1} << 31;
    double half = 2.5;
    double whole = 3;
    Checkpoint(folder / "file")
        .track("epoch", epoch)
        .track("large", large)
        .track("half", half)
        .track("whole", whole)
        .save();
    CHECK_FAILS(Checkpoint(folder / "file").track("large", epoch).load(), "large", "2147483648", "32-bit integer");
    CHECK_FAILS(Checkpoint(folder / "file").track("half", large).load(), "half", "2.5", "64-bit integer");
    CHECK(epoch == -7);
    Checkpoint(folder / "file").track("epoch", large).track("whole", epoch).load();
    CHECK(large == -7);
    CHECK(epoch == 3);
}

TEST_CASE("other files are told from checkpoints") {
    const TemporaryFolder folder;
    const Checkpoint checkpoint(folder / "file");
    CHECK(!checkpoint.exists());
    CHECK_FAILS(checkpoint.load(), checkpoint.path().string());
    save_safetensors(checkpoint.path(), {{"weight", ones({2})}});
    CHECK_FAILS(checkpoint.load(), "not a checkpoint", "load_state_dict");
    save_safetensors(checkpoint.path(), {{"weight", ones({2})}}, {{"tilegrad_checkpoint", "2"}});
    CHECK_FAILS(checkpoint.load(), "format version 2", "reads version 1");
    save_safetensors(checkpoint.path(), {{"weight", ones({2})}}, {{"tilegrad_checkpoint", "1"}});
    CHECK_FAILS(checkpoint.load(), "lacks 'random_state'");
}

TEST_CASE("CSV rows keep names as text, and a resumed run replaces what came after its checkpoint") {
    const TemporaryFolder folder;
    const std::filesystem::path path = folder / "new/metrics.csv";
    {
        CsvWriter csv(path);
        csv.add("loss", floats({0.1F}, {}), 1);
        csv.add("a,\"b\"\n9", 1.0 / 3, 2);
        csv.add("=1+1", -2, 2);
        csv.add("loss", 7, 3);
    }
    std::ofstream(path, std::ios::app) << "1";  // The start of row 10, cut off by a kill.
    CsvWriter(path, {.resume_after = 2}).add("loss", 8, 3);
    CHECK(read_bytes(path) ==
          "step,name,value\n1,loss,0.1\n2,\"a,\"\"b\"\"\n9\",0.3333333333333333\n2,'=1+1,-2\n3,loss,8\n");
    CsvWriter(path).add("loss", 9, 1);
    CHECK(read_bytes(path) == "step,name,value\n1,loss,9\n");
}

TEST_CASE("metrics never replace another file, and report a path that cannot be written") {
    const TemporaryFolder folder;
    std::ofstream(folder / "data.csv") << "x,y\n1,2\n";
    CHECK_FAILS(CsvWriter(folder / "data.csv"), "data.csv", "would be lost");
    CHECK(read_bytes(folder / "data.csv") == "x,y\n1,2\n");
    CHECK_FAILS(TensorBoardWriter(folder / "data.csv"), "data.csv", "cannot be written");
}

// The bytes are those of TensorBoard's own RecordWriter, without the time and the checksum over it.
TEST_CASE("an event is framed and encoded as protobuf does it") {
    const TemporaryFolder folder;
    TensorBoardWriter writer(folder / "runs");
    const std::size_t before = read_bytes(writer.path()).size();
    writer.add("loss", 0.5, 300);
    const std::string record = read_bytes(writer.path()).substr(before);
    using namespace std::string_literals;
    REQUIRE(record.size() == 43);
    CHECK(record.substr(0, 13) == "\x1b\x00\x00\x00\x00\x00\x00\x00\x1a\x0d\x9e\x13\x09"s);
    CHECK(record.substr(21, 18) == "\x10\xac\x02\x2a\x0d\x0a\x0b\x0a\x04\x6c\x6f\x73\x73\x15\x00\x00\x00\x3f"s);
}

TEST_CASE("away from a terminal, progress is a few plain lines") {
    const std::string text = progress_text([](std::FILE* log) {
        Progress progress(1000, {.label = "train", .done = 500, .stream = log});
        for (int step = 0; step < 500; ++step) progress.update(step == 3 ? std::nan("") : 0.25);
        progress.print("{done} 100%s");
    });
    CHECK(std::ranges::count(text, '\n') == 6);
    CHECK(text.find_first_of("\r\x1b") == std::string::npos);
    CHECK(text.starts_with("train  600/1000  loss 0.2500  "));
    CHECK(text.find(" left\ntrain  700/1000") != std::string::npos);
    CHECK(text.ends_with("\n{done} 100%s\n"));
}

TEST_CASE("on a terminal, progress is one line that is redrawn, unless the terminal is mpirun's") {
    const bool under_mpirun = GENERATE(true, false);
    REQUIRE((under_mpirun ? setenv("OMPI_COMM_WORLD_SIZE", "2", 1) : unsetenv("OMPI_COMM_WORLD_SIZE")) == 0);
    int controller = 0;
    int terminal = 0;
    winsize size{.ws_row = 24, .ws_col = 72};
    REQUIRE(openpty(&controller, &terminal, nullptr, nullptr, &size) == 0);
    setenv("TERM", "xterm", 1);
    std::FILE* stream = fdopen(terminal, "w");
    {
        Progress progress(4, {.stream = stream});
        for (int step = 0; step < 4; ++step) progress.update(1.5);
    }
    std::string text;
    for (char c = 0; c != '\n' && read(controller, &c, 1) == 1;) text += c;
    std::fclose(stream);
    ::close(controller);
    if (under_mpirun) {
        CHECK(text.starts_with("1/4  loss 1.500"));
        return;
    }
    const std::string last = text.substr(text.rfind("\x1b[K") + 3);
    CHECK(text.find("...] 1/4  loss 1.500") != std::string::npos);
    CHECK(last.find("###] 4/4") != std::string::npos);
    CHECK(last.size() < 72 + 2);
}
