#pragma once

#include "tilegrad/backends/gpu/runtime/gpu.hpp"

namespace tilegrad::detail::gpu {

/// A step that a recorder keeps.
struct RecordedStep final : Executable {
    RecordedStep(Gpu& owner, std::string_view name, Step kept) : gpu(owner), op(name), step(std::move(kept)) {}

    void run(Operands operands, std::byte* workspace, std::vector<TileUse>* tiles) override;
    bool is_on_gpu() const override { return true; }

    Gpu& gpu;
    std::string op;
    Step step;
};

}  // namespace tilegrad::detail::gpu
