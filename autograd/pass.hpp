// One walk over a recording, from its end to its start.
#pragma once

#include <unordered_map>
#include <vector>

#include "tilegrad/autograd/pass_range.hpp"

namespace tilegrad::detail {

class UnrecordedReads;

/// Which entries a pass walks, and what becomes of them.
struct PassOptions {
    std::string_view caller;      ///< "backward" or "gradient", for errors.
    std::size_t first_entry = 0;  ///< That of the pass's tape.
    std::size_t first_hook = 0;   ///< Likewise.
    bool recorded = false;        ///< An outer tape records the rules.
    bool frees = false;           ///< Each entry is freed once its rule has run.
};

/// Runs the backward rules between the output `y` and the tensors whose gradients are wanted.
class Pass {
public:
    Pass(Recording& recording, const PassOptions& options, const Slot& y);
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass();

    /// Adds to `grad()` of every leaf that `y` depends on. If it throws, no leaf has changed.
    void into_leaves(const Tensor& dy);
    /// The gradient for each of `inputs`.
    Tensors for_inputs(const Tensor& dy, std::span<Slot* const> inputs);

    /// The gradient that an input of the running rule has so far, if the rule may add to it in place. Else null.
    static const Tensor* own_total(const BackwardStep& step, int input);

private:
    friend class tilegrad::BackwardStep;

    /// How a slot stands to the result. Later values imply the earlier ones.
    enum class Interest : char { None, OnPath, Target };

    bool wants(const Slot* slot) { return slot != nullptr && interest_[*slot] != Interest::None; }
    /// Calls `visitor` for each slot that may get a gradient, oldest first.
    void each_slot(const auto& visitor) const;
    void find_older_inputs();
    void find_hooks();
    void find_paths();
    void walk(const Tensor& dy);
    void run_rule(Entry& entry);
    void run_recorded_rule(const Entry& entry, BackwardStep& step);
    void run_observed_rule(const Entry& entry, BackwardStep& step);
    /// May take `gradient` over.
    void add(const Slot& slot, Tensor& gradient);
    /// Calls the hooks of `slot`, whose gradient is complete, unless that has been done.
    void run_hooks(const Slot& slot);

    Recording& recording_;
    PassOptions options_;
    const Slot& y_;
    PassRange range_;
    std::vector<const Slot*> older_inputs_;  ///< The slots before the range that its entries take.
    Recording* interrupted_;
    const UnrecordedReads* reads_ = nullptr;  ///< Those of the running rule, if an outer tape records it.
    SlotMap<Tensor> gradients_;
    SlotMap<Interest> interest_;
    std::unordered_map<const Slot*, std::vector<GradientHook>> hooks_;  ///< Those that have not run yet.
    std::vector<const Slot*> hooked_;  ///< The slot of each hook, in the order given.
};

}  // namespace tilegrad::detail
