#pragma once

#include <string>

#include "tilegrad/backends/cpu/tiles/plan.hpp"
#include "tilegrad/framework/record/call_record.hpp"

namespace tilegrad::detail {

/// A plan that owns all that it points into.
class PlannedKernel final : public Executable {
public:
    /// `boxes` has one entry per operand.
    PlannedKernel(Plan plan, std::vector<Box> boxes, Kernel kernel, const DeviceOptions& device, double cost);
    PlannedKernel(const PlannedKernel&) = delete;
    PlannedKernel& operator=(const PlannedKernel&) = delete;

    void run(std::span<const RecordedOperand> operands, std::byte* workspace, std::vector<TileUse>* tiles) override;
    double cost() const override { return cost_; }
    bool can_fuse(Chain::Place place, std::span<const RecordedOperand> operands, std::size_t joint) const override;
    void fuse(const Chain& chain, RecordedLaunch& launch) const override;

private:
    friend class FusedKernel;

    Placement place(std::span<const RecordedOperand> operands);

    std::string name_;
    Plan plan_;
    std::vector<Box> boxes_;
    Kernel kernel_;
    DeviceOptions device_;
    double cost_;
    SmallVector<Placed> placed_;
};

}  // namespace tilegrad::detail
