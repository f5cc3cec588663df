// Runs the example programs as users do, on a little made-up data.
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>
#include <csignal>

#include <fstream>

#include "io/bytes.hpp"
#include "support/testing.hpp"
#include "tilegrad/tilegrad.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

namespace {

using Arguments = std::vector<std::string>;

/// An example that runs in `folder`, and prints to the file "log" there.
pid_t start(const TemporaryFolder& folder, Arguments arguments) {
    arguments[0] = TILEGRAD_PROGRAMS_FOLDER "/" + arguments[0];
    std::vector<char*> words;
    for (std::string& argument : arguments) words.push_back(argument.data());
    words.push_back(nullptr);
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
        if (chdir(folder.path().c_str()) == 0 && std::freopen("log", "w", stdout) != nullptr) {
            dup2(STDOUT_FILENO, STDERR_FILENO);
            execv(words[0], words.data());
        }
        _exit(127);
    }
    REQUIRE(child > 0);
    return child;
}

/// What an example prints. It must end with `expected_status`.
std::string run(const TemporaryFolder& folder, const Arguments& arguments, int expected_status = 0) {
    int status = 0;
    waitpid(start(folder, arguments), &status, 0);
    std::string log = read_bytes(folder / "log");
    INFO(log);
    REQUIRE((WIFEXITED(status) && WEXITSTATUS(status) == expected_status));
    return log;
}

void kill_once_it_writes(const TemporaryFolder& folder, const Arguments& arguments, const std::string& file) {
    const pid_t child = start(folder, arguments);
    while (!std::filesystem::exists(folder / file)) {
        REQUIRE(waitpid(child, nullptr, WNOHANG) == 0);
        usleep(1000);
    }
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
}

/// The number that follows the last `label` in `text`.
double number_after(const std::string& text, const std::string& label) {
    INFO(text);
    REQUIRE(text.rfind(label) != std::string::npos);
    return std::stod(text.substr(text.rfind(label) + label.size()));
}

/// IDX files of 200 images, each with a bright stripe whose place tells its class.
void write_stripes(const TemporaryFolder& folder) {
    using namespace std::string_literals;
    std::string images = "\0\0\x08\x03\0\0\0\xC8\0\0\0\x1C\0\0\0\x1C"s;
    std::string labels = "\0\0\x08\x01\0\0\0\xC8"s;
    for (int i = 0; i < 200; ++i) {
        labels += static_cast<char>(i % 10);
        for (int row = 0; row < 28; ++row) images.append(28, row / 2 == i % 10 ? '\xF0' : '\0');
    }
    for (const char* part : {"train", "t10k"}) {
        std::ofstream(folder / fmt::format("{}-images-idx3-ubyte", part), std::ios::binary) << images;
        std::ofstream(folder / fmt::format("{}-labels-idx1-ubyte", part), std::ios::binary) << labels;
    }
}

/// Runs a long example once through, and once with a kill and a resume. Returns what the first run printed.
std::string run_both_ways(const TemporaryFolder& folder, Arguments arguments) {
    arguments.insert(arguments.end(), {"--checkpoint-every", "7", "--output", "unbroken"});
    std::string log = run(folder, arguments);
    arguments.back() = "killed";
    kill_once_it_writes(folder, arguments, "killed/checkpoint.safetensors");
    arguments.emplace_back("--resume");
    CHECK(number_after(run(folder, arguments), "resuming after step ") >= 7);
    for (const char* file : {"checkpoint.safetensors", "weights.safetensors", "loss.png", "predictions.png"}) {
        INFO(file);
        CHECK(std::filesystem::file_size(folder / "killed" / file) > 0);
        CHECK((read_bytes(folder / "killed" / file) == read_bytes(folder / "unbroken" / file)));
    }
    return log;
}

}  // namespace

TEST_CASE("classify learns, and a kill and a resume change no bit") {
    const TemporaryFolder folder;
    CHECK(run(folder, {"classify", "--data", "."}, 1).find("dataset-fashion-mnist") != std::string::npos);
    write_stripes(folder);
    CHECK(number_after(run_both_ways(folder, {"classify", "--data", ".", "--batch-size", "16"}), "test accuracy ") >
          95);
}

TEST_CASE("segment learns, and a kill and a resume change no bit") {
    const TemporaryFolder folder;
    write_stripes(folder);
    run_both_ways(folder, {"segment", "--data", ".", "--steps", "30", "--batch-size", "1", "--test-scenes", "4"});
    const std::string metrics = read_bytes(folder / "killed/metrics.csv");
    CHECK(number_after(metrics, "\n30,loss,") < number_after(metrics, "\n1,loss,") * 0.75);
}

TEST_CASE("detect learns, and a kill and a resume change no bit") {
    const TemporaryFolder folder;
    write_stripes(folder);
    run_both_ways(folder, {"detect", "--data", ".", "--steps", "40", "--batch-size", "2", "--test-scenes", "4"});
    const std::string metrics = read_bytes(folder / "killed/metrics.csv");
    CHECK(number_after(metrics, "\n40,loss,") < number_after(metrics, "\n1,loss,") * 0.75);
}

TEST_CASE("pinn finds the exact solution") {
    const TemporaryFolder folder;
    CHECK(number_after(run(folder, {"pinn"}), "largest error ") < 0.01);
}

TEST_CASE("char_lm learns a text as an editor saved it, and a kill and a resume change no bit") {
    const TemporaryFolder folder;
    std::string text = "\xEF\xBB\xBF";
    for (int i = 0; i < 50; ++i) text += "süße Äpfel\r\n";
    std::ofstream(folder / "text") << text;
    const std::string log =
        run_both_ways(folder, {"char_lm", "--text", "text", "--steps", "100", "--context", "8", "--width", "32",
                               "--layers", "1", "--lr", "0.02", "--sample-length", "30", "--temperature", "0.1"});
    CHECK(log.find("\nsüße Äpfel\nsüße Äpfel\n") != std::string::npos);
    CHECK(run(folder, {"char_lm", "--text", "text", "--context", "999"}, 1).find("550 characters") !=
          std::string::npos);
}

TEST_CASE("char_lm learns from the library's sources unless it is given a text") {
    const TemporaryFolder folder;
    const std::string log = run(folder, {"char_lm", "--steps", "2", "--context", "8", "--width", "8", "--layers",
                                         "1", "--sample-length", "3"});
    CHECK(number_after(log, "test loss ") > 1);
}

TEST_CASE("finetune_images learns a folder of classes, and saves a model that knows their names") {
    const TemporaryFolder folder;
    std::filesystem::copy(TILEGRAD_TESTS_FOLDER "/models/files/vit", folder / "vit");
    std::ofstream(folder / "vit/preprocessor_config.json") << R"({"image_mean": [0.5], "image_std": [0.5]})";
    manual_seed(1);
    for (int channel = 0; channel < 3; ++channel) {
        const std::filesystem::path own = folder / "photos" / std::array{"red", "grün", "\"blue\""}[channel];
        std::filesystem::create_directories(own);
        for (int i = 0; i < 15; ++i) {
            const Tensor image = rand({3, 10 + i, 12});
            image[channel].fill(1);
            save_png(own / fmt::format("{}.png", i), image);
        }
    }
    const std::string log = run(folder, {"finetune_images", "--model", "vit", "--images", "photos", "--size", "8",
                                         "--epochs", "12", "--batch-size", "8", "--lr", "0.02"});
    CHECK(log.find("36 images to train on and 9 held out") != std::string::npos);
    CHECK(number_after(log, "before, and ") > std::max(number_after(log, "held-out accuracy "), 85.0));
    CHECK(load_image(folder / "out/finetune_images/confusion.png").size(0) == 3);
    CHECK(read_bytes(folder / "out/finetune_images/model/config.json").find(R"("0": "\"blue\"")") !=
          std::string::npos);
}

TEST_CASE("finetune_text lowers the held-out loss, and a kill and a resume change no bit") {
    const TemporaryFolder folder;
    std::filesystem::copy(TILEGRAD_TESTS_FOLDER "/models/files/gpt2", folder / "gpt2");
    std::filesystem::copy(TILEGRAD_TESTS_FOLDER "/tokenizer/files/plain.json", folder / "gpt2/tokenizer.json");
    std::string text = "\xEF\xBB\xBF";
    for (int i = 0; i < 50; ++i) text += "süße Äpfel\r\n";
    std::ofstream(folder / "text") << text;
    const auto arguments = [](const char* output) {
        return Arguments{"finetune_text", "--model", "gpt2", "--text", "text",     "--context", "16",
                         "--steps",       "400",     "--lr", "0.02",   "--output", output,      "--resume"};
    };
    const std::string log = run(folder, arguments("whole"));
    CHECK(number_after(log, "before, and ") < 0.9 * number_after(log, "\nheld-out loss "));
    kill_once_it_writes(folder, arguments("parts"), "parts/checkpoint.safetensors");
    CHECK(run(folder, arguments("parts")).find("resuming after step") != std::string::npos);
    for (const std::string file : {"model/model.safetensors", "model/tokenizer.json", "samples.txt"})
        CHECK((read_bytes(folder / "parts" / file) == read_bytes(folder / "whole" / file)));
}

TEST_CASE("finetune_text names the encoding of a text that is not UTF-8") {
    const TemporaryFolder folder;
    std::filesystem::copy(TILEGRAD_TESTS_FOLDER "/models/files/gpt2", folder / "gpt2");
    std::filesystem::copy(TILEGRAD_TESTS_FOLDER "/tokenizer/files/plain.json", folder / "gpt2/tokenizer.json");
    const auto message_for = [&](const std::string& text) {
        write_bytes(folder / "mein Tagebuch/März.txt", text);
        return run(folder, {"finetune_text", "--model", "gpt2", "--text", "mein Tagebuch/März.txt"}, 1);
    };
    for (const std::string& text : in_utf16("An ordinary day.\r\n"))
        CHECK(message_for(text).find("UTF-16") != std::string::npos);
    CHECK(message_for("M\xE4rz").find("not UTF-8 at byte 1") != std::string::npos);
}

TEST_CASE("fit_curve comes close to the noise") {
    const TemporaryFolder folder;
    CHECK(number_after(run(folder, {"fit_curve"}), "mean squared error ") < 0.015);
    CHECK(load_image(folder / "out/fit_curve/predictions.png").size(0) == 3);
    CHECK(run(folder, {"fit_curve", "--help"}).find("--steps") != std::string::npos);
}

TEST_CASE("superres beats bicubic on a photo that it never saw") {
    const TemporaryFolder folder;
    const std::string log = run(folder, {"superres"});
    CHECK(number_after(log, "model ") >= 29.8);
    CHECK(log.ends_with(" dB, bicubic 29.27 dB\n"));  // As PyTorch's bicubic gives.
    const Tensor picture = load_image(folder / "out/superres/comparison.png");
    REQUIRE(picture.size(2) > 1000);
    // Each of the four panels has dark letters on a white strip above it.
    for (std::int64_t left = 0; left < 1000; left += 260) {
        const Tensor label = slice(slice(picture, 1, 0, 24), 2, left, left + 256);
        CHECK(min(label).item<double>() < 0.2);
        CHECK(mean(label).item<double>() > 0.8);
    }
}

TEST_CASE("superres takes a folder of any photos, and upscales any image") {
    const TemporaryFolder folder;
    std::filesystem::create_directories(folder / "mine/trip");
    CHECK(run(folder, {"superres", "--photos", "mine"}, 1).find("no photos") != std::string::npos);
    CHECK(run(folder, {"superres", "--upscale", "any.png"}, 1).find("train first") != std::string::npos);

    save_png(folder / "mine/GREY.PNG", rand({1, 70, 91}));
    save_png(folder / "mine/icon.png", rand({3, 1, 1}));
    save_png(folder / "mine/trip/clear.png", rand({4, 37, 601}));
    std::ofstream(folder / "mine/notes.txt") << "not a photo";
    std::ofstream(folder / "mine/broken.jpg") << "nor this";
    const std::string log = run(folder, {"superres", "--photos", "mine", "--steps", "3"});
    CHECK(log.find("broken.jpg") != std::string::npos);
    CHECK(number_after(log, "bicubic ") > 5);

    run(folder, {"superres", "--upscale", "mine/trip/clear.png"});
    CHECK(load_image(folder / "out/superres/clear-2x.png", {.color = Color::Stored}).shape() == Shape{4, 74, 1202});
    run(folder, {"superres", "--upscale", "mine/icon.png"});
    CHECK(load_image(folder / "out/superres/icon-2x.png", {.color = Color::Stored}).shape() == Shape{3, 2, 2});
}
