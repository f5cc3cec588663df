// Ready-made networks. Each is one file in models/, which you may copy and change.
#pragma once

#include "tilegrad/models/convnext.hpp"
#include "tilegrad/models/gpt2.hpp"
#include "tilegrad/models/llama.hpp"
#include "tilegrad/models/mobilenet.hpp"
#include "tilegrad/models/pretrained.hpp"
#include "tilegrad/models/resnet.hpp"
#include "tilegrad/models/vit.hpp"
