#include "tilegrad/framework/device/residency.hpp"

namespace tilegrad::detail {

std::recursive_mutex& gpu_mutex() {
    // Never destroyed: a static tensor may be freed later than any other static.
    static auto* const mutex = new std::recursive_mutex;
    return *mutex;
}

void Storage::bring_to_host(bool writes) {
    if (residency == Residency::Device) {
        const std::scoped_lock lock(gpu_mutex());
        if (residency == Residency::Device) {
            device_copy->download(*this);
            residency = Residency::Both;
        }
    }
    if (writes || residency == Residency::Blank) residency = Residency::Host;
}

}  // namespace tilegrad::detail
