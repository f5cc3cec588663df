// write_events FOLDER: the metrics of a run that is stopped at step 300 and resumed after step 200.
#include <iostream>
#include <tilegrad/io/metrics.hpp>

int main(int argc, char** argv) try {
    if (argc != 2) throw tilegrad::Error("usage: write_events FOLDER");
    tilegrad::TensorBoardWriter stopped(argv[1]);
    for (int step = 1; step <= 300; ++step) stopped.add("train/größe", step, step);
    for (int step = 100; step <= 300; step += 100) stopped.add("test", step, step);
    tilegrad::TensorBoardWriter resumed(argv[1], {.resume_after = 200});
    for (int step = 201; step <= 250; ++step) resumed.add("train/größe", -step, step);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
