#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include <set>

#include "support/testing.hpp"
#include "tilegrad/extend.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

const Device small_tiles({.tiles = 8, .tile_memory = 65536, .workers = 2, .isolated = true});
const std::string awkward_name = "</script><b>\"&\xff";

OpProfile row(const Profiler& profiler, const std::string& name, OpPhase phase = OpPhase::ForwardPass) {
    for (const OpProfile& op : profiler.ops()) {
        if (op.name == name && op.phase == phase) return op;
    }
    return {};
}

std::string contents(const std::filesystem::path& path) {
    std::stringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

/// Reads and writes `rows` rows of 16,000 bytes, in blocks of two rows.
void copy_rows(std::int64_t rows) {
    const Tensor x = empty({rows, 4000});
    const Tensor y = empty({rows, 4000});
    launch({.name = "rows",
            .space = {{.length = rows, .grain = 2, .unit = 2}, Axis::whole(4000)},
            .operands = {reads(x), writes(y)}},
           [](const Block&) {});
}

void step(const Tensor& x) {
    const Function wrapped = custom_op(
        awkward_name, [](const Tensors& in) { return tanh(in[0]); },
        [](const Tensor& dy, const Tensors&, const Tensor& y) { return Tensors{dy * (1 - y * y)}; });
    Tape tape;
    tape.backward(sum(relu(wrapped({reshape(x, {-1})}))));
}

}  // namespace

TEST_CASE("a kernel's tiles, balance, traffic and memory are counted") {
    const DeviceScope scope(small_tiles);
    Profiler profiler;
    copy_rows(5);
    copy_rows(5);
    profiler.stop();
    copy_rows(5);
    const OpProfile op = row(profiler, "rows", OpPhase::Other);
    CHECK(op.calls == 2);
    CHECK(op.tiles == 3);
    CHECK(op.bytes_exchanged == 2 * 5 * 32'000);
    CHECK(op.peak_tile_bytes == 64'000);
    const int tiles = small_tiles.options().tiles;
    CHECK(op.idle_tiles == tiles - 3);
    CHECK(std::abs(op.balance - 5.0 / (2 * tiles)) < 1e-12);
}

TEST_CASE("kernels are counted by layer, in both passes and in a program") {
    nn::Sequential model(nn::Linear(8, 8), nn::Sequential(nn::Tanh(), nn::Linear(8, 1)));
    const auto train = [&](const Tensor& x) {
        Tape tape;
        tape.backward(sum(model(x)));
    };
    auto compiled = compile(train, {{.passes = {.fuse = false}}});
    const bool compiles = GENERATE(false, true);
    const Profiler profiler;
    compiles ? compiled(ones({2, 8})) : train(ones({2, 8}));
    std::set<std::pair<std::string, OpPhase>> found;
    for (const OpProfile& layer : profiler.layers()) {
        CHECK((layer.kernels > 0 && layer.seconds > 0));
        found.emplace(layer.name, layer.phase);
    }
    for (const char* name : {"0", "1.0", "1.1"}) CHECK(found.contains({name, OpPhase::BackwardPass}));
    CHECK(found.contains({"1.0", OpPhase::ForwardPass}));
    CHECK(profiler.table().find("\nlayer ") != std::string::npos);
}

TEST_CASE("a large convolution keeps most tiles of a Mk2 busy, in both passes") {
    nn::Conv2d conv(64, 64, GENERATE(3, 5), {.padding = 1});
    const Tensor x = randn({24, 64, 32, 32}).to(Layout::ChannelsLast).set_requires_grad();
    const DeviceScope scope((Device(ipu_mk2)));
    const Profiler profiler;
    Tape tape;
    tape.backward(sum(conv(x)));
    for (const OpPhase phase : {OpPhase::ForwardPass, OpPhase::BackwardPass}) {
        INFO(profiler.table());
        CHECK(row(profiler, "conv", phase).idle_tiles * 2 < ipu_mk2.tiles);
    }
}

TEST_CASE("kernels go to the outermost op or rule") {
    const Tensor x = randn({100, 1000}).set_requires_grad();
    const DeviceScope scope(small_tiles);
    Profiler profiler;
    CHECK_FAILS(matmul(x, x), "matmul");
    step(x);
    INFO(profiler);
    CHECK(row(profiler, awkward_name).bytes_exchanged == 800'000);
    CHECK(row(profiler, awkward_name, OpPhase::BackwardPass).kernels == 3);
    CHECK(row(profiler, "relu", OpPhase::BackwardPass).calls == 1);
    CHECK(row(profiler, "relu").tiles == 8);
    CHECK(row(profiler, "reshape").calls == 1);
    CHECK(row(profiler, "reshape").kernels == 0);
    CHECK(row(profiler, "tanh").calls == 0);
    CHECK(row(profiler, "matmul").calls == 0);
    CHECK(std::ranges::is_sorted(profiler.ops(), std::greater(), &OpProfile::seconds));
    CHECK(profiler.table().find("8 tiles of 64.0 KiB, isolated") != std::string::npos);
}

TEST_CASE("the trace and the page hold the step, and names stay text") {
    const TemporaryFolder folder;
    const Tensor x = randn({100, 1000}).set_requires_grad();
    const DeviceScope scope(small_tiles);
    Profiler profiler;
    step(x);
    profiler.write_trace(folder / "trace.json");
    const auto events = nlohmann::json::parse(contents(folder / "trace.json")).at("traceEvents");
    const auto count = [&](const std::string& key, const std::string& value) {
        return std::count_if(events.begin(), events.end(),
                             [&](const auto& event) { return event.value(key, "") == value; });
    };
    CHECK(count("cat", "forward") == 4);
    CHECK(count("cat", "backward") == 4);
    CHECK(count("name", "relu backward") == 1);
    CHECK(count("ph", "C") > 8);

    profiler.write_html(folder / "page.html");
    const std::string page = contents(folder / "page.html");
    CHECK(page.find("&lt;/script&gt;&lt;b&gt;&quot;&amp;") != std::string::npos);
    CHECK(page.find("<b>") == std::string::npos);
    CHECK(page.find("http") == std::string::npos);
    CHECK_FAILS(profiler.write_html(folder / "missing" / "page.html"), "cannot write");
}

TEST_CASE("the events are limited, and the totals are not") {
    const TemporaryFolder folder;
    const Tensor x = ones({4});
    Profiler profiler({.most_events = 10});
    profiler.write_html(folder / "empty.html");
    for (int i = 0; i < 100; ++i) relu(x);
    CHECK(row(profiler, "relu").calls == 100);
    profiler.write_trace(folder / "trace.json");
    CHECK(nlohmann::json::parse(contents(folder / "trace.json")).at("traceEvents").size() < 40);
}
