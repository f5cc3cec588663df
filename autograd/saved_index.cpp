#include "tilegrad/autograd/saved_index.hpp"

#include <algorithm>

#include "tilegrad/autograd/recording.hpp"
#include "tilegrad/autograd/write_log.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail {

void SavedIndex::index_new_entries() {
    for (; indexed_entries_ < recording_.entries().size(); ++indexed_entries_) {
        const Entry& entry = *recording_.entries()[indexed_entries_];
        for (const std::span<Link> side : {entry.inputs, entry.outputs}) {
            for (Link& link : side) {
                if (!link.saved.defined()) continue;
                const Region region(link.saved);
                SavedLinks& links = links_[link.saved.body().storage];
                links.longest_extent = std::max(links.longest_extent, region.extent());
                links.by_address.emplace(region.address, &link);
                if (entry.type->copies_on_write) copied_on_write_.insert(&link);
            }
        }
    }
}

std::vector<Link*> SavedIndex::links_to(const Tensor& x, bool only_near) {
    index_new_entries();
    auto& [by_address, longest_extent] = links_[x.body().storage];
    const Region region(x);
    auto next = only_near ? by_address.lower_bound(region.address - longest_extent) : by_address.begin();
    const auto end = only_near ? by_address.upper_bound(region.address + region.extent()) : by_address.end();
    std::vector<Link*> links;
    while (next != end) {
        Link* link = next->second;
        if (link->saved.defined() && link->saved.body().storage == x.body().storage) {
            links.push_back(link);
            ++next;
        } else {
            next = by_address.erase(next);
        }
    }
    return links;
}

Sharing SavedIndex::sharing_of(const Tensor& x) {
    const TensorBody& body = x.body();
    std::int32_t handles = body.references.count() - 1;
    std::int32_t views = body.storage->references.count() - (recording_.has_written(x) ? 2 : 1);
    if (handles > 0 || views > 0) {
        std::unordered_map<const TensorBody*, std::int32_t> saves_of_views;
        for (const Link* link : links_to(x, false)) {
            const TensorBody& saved = link->saved.body();
            if (&saved == &body) {
                --handles;
            } else if (++saves_of_views[&saved] == saved.references.count()) {
                --views;
            }
        }
    }
    return {handles > 0, views > 0 || body.storage->borrowed};
}

void SavedIndex::give_copy(Link& link, const Tensor& overwritten) const {
    if (!may_overlap(link.saved, overwritten) || !recording_.is_intact(link)) return;
    const Tensor kept = new_tensor_like(link.saved, link.saved.dtype());
    copy("copy", link.saved, kept);
    const TapeMark& mark = link.saved.body().mark;
    kept.body().mark = {mark.recording, mark.slot};
    link = {link.slot, kept};
}

void SavedIndex::copy_saved_values(const Tensor& x) {
    for (Link* link : links_to(x, true)) give_copy(*link, x);
}

void SavedIndex::copy_on_write(const Tensor& x) {
    index_new_entries();
    if (copied_on_write_.empty()) return;
    for (Link* link : links_to(x, true)) {
        if (copied_on_write_.contains(link)) give_copy(*link, x);
    }
}

}  // namespace tilegrad::detail
