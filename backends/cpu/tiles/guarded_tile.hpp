// Running a block where every stray access shows.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "tilegrad/backends/cpu/tiles/plan.hpp"
#include "tilegrad/framework/error.hpp"
#include "tilegrad/framework/memory.hpp"

namespace tilegrad::detail {

/// A kernel broke a rule of `launch`. The message lacks the kernel's name.
struct KernelFault : Error {
    using Error::Error;
};

/// The bytes that fill the memory on which a kernel must not depend.
struct Poison {
    std::byte around;  ///< Outside a box, or the scratch.
    std::byte inside;  ///< In an output that is yet to be written, or in the scratch.
};

/// Runs blocks on copies of their boxes, as an isolated tile does. Each copy has a margin as large as its tensor on
/// either side, so even a kernel that takes its box for the whole tensor harms nothing.
class GuardedTile {
public:
    /// `labels` describe the operands. `poisons` has one entry for each, and a last one for the scratch.
    GuardedTile(Placement operands, std::size_t scratch_bytes, std::span<const std::string> labels,
                std::span<const Poison> poisons);

    /// Throws a KernelFault if the kernel writes next to a box or to an input, or gives `View::at` a wrong index.
    void run(const Block& block, const Kernel& kernel);
    /// Throws a KernelFault if any block so far wrote anywhere in the margins.
    void require_clean_margins() const;

private:
    struct Room {
        Room(std::size_t most_bytes, Poison fill);
        std::byte* start() const { return memory.data() + margin; }
        /// Whether the `reach` bytes on both sides of the first `bytes` are as they were.
        bool is_clean(std::size_t bytes, std::size_t reach) const;

        std::size_t margin;
        Buffer memory;
        Poison poison;
        Ints strides;
        std::vector<std::byte> input;  ///< What the kernel was given, for an operand that it only reads.
    };

    View copy_in(std::size_t operand, const View& view, bool first);
    void copy_out(std::size_t operand, const View& copy, const View& view);
    [[noreturn]] void fail_on_write(std::size_t room, const std::string& box) const;

    Placement operands_;
    std::size_t scratch_bytes_;
    std::span<const std::string> labels_;
    std::deque<Room> rooms_;  ///< One per operand, then the scratch.
};

}  // namespace tilegrad::detail
