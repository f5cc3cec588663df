#pragma once

#include "tilegrad/onnx/import/node_reader.hpp"
#include "tilegrad/ops/conv/conv.hpp"

namespace tilegrad::detail::onnx {

/// The attributes that Conv shares with its quantized and deformable forms.
ConvOptions conv_options(NodeReader& node);

}  // namespace tilegrad::detail::onnx
