#include "calibrate/int8/patches.h"

#include <c10/util/accumulate.h>

#include "calibrate/int8/aten.h"

namespace quantscope::int8 {
namespace {

std::vector<int64_t> OutputExtents(const Window& window, const caffe2::Tensor& input) {
  std::vector<int64_t> extents;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t padded =
        input.size(1 + axis) + window.pads[axis] + window.pads[window.rank() + axis];
    const int64_t reach = window.dilations[axis] * (window.kernel[axis] - 1) + 1;
    extents.push_back((padded - reach) / window.strides[axis] + 1);
  }
  return extents;
}

// The input position that a tap reads for an output position, or kNone in the padding.
int64_t Source(const Window& window, at::IntArrayRef input_dims, std::span<const int64_t> extents,
               int64_t position, int tap) {
  int64_t source = 0;
  int64_t stride = 1;
  for (int axis = window.rank() - 1; axis >= 0; --axis) {
    const int64_t coordinate = position % extents[axis] * window.strides[axis] +
                               tap % window.kernel[axis] * window.dilations[axis] -
                               window.pads[axis];
    if (coordinate < 0 || coordinate >= input_dims[1 + axis]) return kNone;
    source += coordinate * stride;
    stride *= input_dims[1 + axis];
    position /= extents[axis];
    tap /= window.kernel[axis];
  }
  return source + position * stride;
}

}  // namespace

int64_t CountPositions(const Node& node, const caffe2::Tensor& input) {
  if (node.kind == Kind::kFC) return input.numel() / node.weight.size(1);
  return input.size(0) * c10::multiply_integers(OutputExtents(node.window, input));
}

at::Tensor GatherPatches(const Node& node, const caffe2::Tensor& input, uint8_t zero_point,
                         std::span<const int64_t> positions) {
  // An FC's window has no axes and one tap, which reads a whole row.
  const Window& window = node.window;
  const int taps = window.taps();
  const int64_t width = node.weight.size(1) / taps;
  const std::vector<int64_t> extents = OutputExtents(window, input);
  const at::Tensor patches =
      at::full({std::ssize(positions), taps, window.groups, width}, zero_point, at::kByte);
  const int64_t run = window.groups * width;
  uint8_t* out = patches.data_ptr<uint8_t>();
  for (const int64_t position : positions) {
    for (int tap = 0; tap < taps; ++tap, out += run) {
      const int64_t source = Source(window, input.sizes(), extents, position, tap);
      if (source != kNone) std::copy_n(input.data<uint8_t>() + source * run, run, out);
    }
  }
  return patches.transpose(1, 2).flatten(2).contiguous();
}

}  // namespace quantscope::int8
