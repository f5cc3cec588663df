// What ops ask of a device: a primitive and its operands, as data.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <variant>

#include "tilegrad/framework/primitives/attention.hpp"
#include "tilegrad/framework/primitives/check.hpp"
#include "tilegrad/framework/primitives/conv.hpp"
#include "tilegrad/framework/primitives/copy.hpp"
#include "tilegrad/framework/primitives/fill.hpp"
#include "tilegrad/framework/primitives/host.hpp"
#include "tilegrad/framework/primitives/index.hpp"
#include "tilegrad/framework/primitives/lines.hpp"
#include "tilegrad/framework/primitives/map.hpp"
#include "tilegrad/framework/primitives/matmul.hpp"
#include "tilegrad/framework/primitives/normalize.hpp"
#include "tilegrad/framework/primitives/pool.hpp"
#include "tilegrad/framework/primitives/reduce.hpp"
#include "tilegrad/framework/primitives/resample.hpp"
#include "tilegrad/framework/primitives/sample.hpp"
#include "tilegrad/framework/primitives/update.hpp"

namespace tilegrad::detail {

/// The kinds of work that every back end has to know.
using Primitive = std::variant<primitive::Map, primitive::Copy, primitive::Fill, primitive::Reduce,
                               primitive::Lines, primitive::Normalize, primitive::Index, primitive::Matmul,
                               primitive::Attention, primitive::Conv, primitive::Pool, primitive::Resample,
                               primitive::Sample, primitive::Update, primitive::Check, primitive::Host>;

using TensorRefs = std::span<const Tensor* const>;

/// One use of a primitive. The caller has checked the operands and made the outputs.
struct Call {
    // Aggregate initialization would zero the whole struct, which costs a tenth of a tiny op's time.
    template <class What>
    Call(std::string_view label, What&& what, TensorRefs sources, TensorRefs targets)
        : name(label), primitive(std::forward<What>(what)), inputs(sources), outputs(targets) {}

    std::string_view name;  ///< For errors and profiles.
    Primitive primitive;
    TensorRefs inputs;
    TensorRefs outputs;

    const Tensor& input(std::size_t position = 0) const { return *inputs[position]; }
    const Tensor& output(std::size_t position = 0) const { return *outputs[position]; }
};

/// Runs `call` on the current device, or hands it to a recorder that defers it. Tapes do not record it.
void submit(const Call& call);
void submit(std::string_view name, Primitive primitive, std::initializer_list<Tensor> inputs,
            std::initializer_list<Tensor> outputs);

/// Whether the current device can run a call with these inputs. Only needed for primitives whose comments say that
/// support is optional.
bool is_supported(Primitive primitive, std::initializer_list<Tensor> inputs);

}  // namespace tilegrad::detail
