#include "tilegrad/backends/cpu/copy/moves.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "tilegrad/backends/cpu/simd/dispatch.hpp"
#include "tilegrad/framework/small_vector.hpp"

namespace tilegrad::detail {
namespace {

using Loops = SmallVector<MoveLoop, 8>;
using Side = std::int64_t MoveLoop::*;

constexpr std::int64_t max_strands = 256;

/// The axes of a copy in the memory order of one side, outermost first, joined where both sides allow.
Loops ordered_loops(const View& source, const View& target, Side side) {
    Loops loops;
    for (int axis = 0; axis < source.rank; ++axis) {
        if (source.shape[axis] > 1)
            loops.push_back({source.shape[axis], source.strides[axis], target.strides[axis]});
    }
    std::ranges::sort(loops, std::greater(), side);
    Loops joined;
    for (const MoveLoop& loop : loops) {
        if (!joined.empty() && joined.back().source == loop.source * loop.count &&
            joined.back().target == loop.target * loop.count) {
            joined.back() = {joined.back().count * loop.count, loop.source, loop.target};
        } else {
            joined.push_back(loop);
        }
    }
    return joined;
}

/// A copy, with as many of its innermost axes turned into strands as the caller asks for.
class MovePlan {
public:
    MovePlan(const View& source, const View& target, bool unpack)
        : source_(source),
          target_(target),
          packed_(unpack ? &MoveLoop::source : &MoveLoop::target),
          spread_(unpack ? &MoveLoop::target : &MoveLoop::source),
          loops_(ordered_loops(source, target, packed_)) {
        offsets_[0] = 0;
    }

    /// Takes axes until one runs along the strands. Gives the kernel for them, if there is one.
    Mover find_weaver() {
        while (continues_packed_side() && loops_.back().*spread_ != 1) {
            if (!take_strands()) return nullptr;
        }
        if (!continues_packed_side()) return nullptr;
        length_ = take_loop().count;
        return kernels<MoveKernels>().weaver(element_size(), strands_, length_, packed_ == &MoveLoop::source);
    }

    /// Takes axes until they fill a vector, and a long one is next.
    Mover find_picker() {
        while (continues_packed_side() && (strands_ < 4 || loops_.back().count < 16) && take_strands()) {
        }
        return kernels<MoveKernels>().picker(element_size());
    }

    void run(Mover mover) {
        Move move{.length = length_, .strands = strands_, .offsets = offsets_.data()};
        move.inner = take_loop();
        move.outer = take_loop();
        repeat(mover, move, loops_, source_.bytes, target_.bytes);
    }

private:
    std::int64_t element_size() const { return static_cast<std::int64_t>(size_of(source_.dtype)); }

    bool continues_packed_side() const { return !loops_.empty() && loops_.back().*packed_ == strands_; }

    MoveLoop take_loop() {
        if (loops_.empty()) return {};
        const MoveLoop loop = loops_.back();
        loops_.pop_back();
        return loop;
    }

    bool take_strands() {
        if (strands_ * loops_.back().count > max_strands) return false;
        const MoveLoop loop = take_loop();
        for (std::int64_t i = strands_; i < strands_ * loop.count; ++i) {
            offsets_[i] = offsets_[i - strands_] + loop.*spread_;
        }
        strands_ *= loop.count;
        return true;
    }

    void repeat(Mover mover, const Move& move, std::span<const MoveLoop> loops, const std::byte* from,
                std::byte* to) const {
        if (loops.empty()) return mover(move, from, to);
        for (std::int64_t i = 0; i < loops[0].count; ++i) {
            repeat(mover, move, loops.subspan(1), from + i * loops[0].source * element_size(),
                   to + i * loops[0].target * element_size());
        }
    }

    const View& source_;
    const View& target_;
    Side packed_;
    Side spread_;
    Loops loops_;
    std::int64_t length_ = 1;
    std::int64_t strands_ = 1;
    std::array<std::int64_t, max_strands> offsets_;
};

}  // namespace

void move_elements(const View& source, const View& target) {
    for (const bool unpack : {false, true}) {
        MovePlan plan(source, target, unpack);
        if (const Mover weaver = plan.find_weaver()) return plan.run(weaver);
    }
    MovePlan plan(source, target, false);
    plan.run(plan.find_picker());
}

}  // namespace tilegrad::detail
