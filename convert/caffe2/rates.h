// What each kind of work in cost.cc takes: its name, and nanoseconds with VNNI and with AVX2 alone.
#pragma once

#include "convert/caffe2/cost.h"

namespace quantscope::convert::c2::rate {

inline constexpr Rate kCall{"call", 300, 92.6};
inline constexpr Rate kRegion{"OpenMP region", 4000, 250};
inline constexpr Rate kPass{"float element", 0.07, 0.116};
inline constexpr Rate kTranspose{"transposed element", 0.8, 1.47};
inline constexpr Rate kQuantize{"quantized element", 0.09, 0.338};

inline constexpr Rate kConvCall{"conv call", 800, 0};
inline constexpr Rate kConvGroup{"conv image and group", 40, 73.6};
inline constexpr Rate kFirstProduct{"NCHW conv product", 0.0146, 0.0214};
inline constexpr Rate kFirstOutput{"NCHW conv output", 0.127, 0.185};
inline constexpr Rate kFirstWeight{"NCHW conv weight", 0.31, 0.23};
inline constexpr Rate kFirstCopied{"NCHW conv copied read", 0.47, 0.776};
inline constexpr Rate kFirstRead{"NCHW conv direct read", 0.068, 0.128};
inline constexpr Rate kLastProduct{"NHWC conv product", 0.0163, 0.0204};
inline constexpr Rate kLastOutput{"NHWC conv output", 0.052, 0.179};
inline constexpr Rate kLastWeight{"NHWC conv weight", 0.054, 0.113};
inline constexpr Rate kLastCopied{"NHWC conv copied read", 0.17, 0.173};
inline constexpr Rate kLastRead{"NHWC conv direct read", 0.133, 0.112};
inline constexpr Rate kLastRun{"NHWC conv run", 1.35, 2.99};
inline constexpr Rate kLastPosition{"NHWC conv position", 5.1, 2.07};

inline constexpr Rate kDepthwiseProduct{"int8 depthwise product", 0.033, 0.171};
inline constexpr Rate kThinOutput{"int8 thin conv output", 0.2, 0.526};
inline constexpr Rate kThinProduct{"int8 thin conv product", 0.0029, 0.0178};
inline constexpr Rate kInt8Position{"int8 conv position", 5, 13.2};
inline constexpr Rate kInt8Product{"int8 conv product", 0.0017, 0.0114};
inline constexpr Rate kInt8Output{"int8 conv output", 0.086, 0.184};
inline constexpr Rate kInt8Read{"int8 conv read", 0.021, 0.179};
inline constexpr Rate kInt8Run{"int8 conv run", 5.8, 4.68};
inline constexpr Rate kDilatedRun{"int8 dilated conv run", 2.5, 2.56};
inline constexpr Rate kStemRun{"int8 stem conv run", 0.4, 0.152};

inline constexpr Rate kFCCall{"FC call", 400, 273};
inline constexpr Rate kFCWeight{"FC weight", 0.035, 0.0608};
inline constexpr Rate kFCItem{"FC item", 5.2, 17.5};
inline constexpr Rate kFCOutput{"FC output", 0.073, 0};
inline constexpr Rate kFCProduct{"FC product", 0.02, 0.0239};
inline constexpr Rate kInt8FCCall{"int8 FC call", 500, 603};
inline constexpr Rate kInt8FCWeight{"int8 FC weight", 0.0035, 0.0155};
inline constexpr Rate kInt8FCItem{"int8 FC item", 6.9, 7.01};
inline constexpr Rate kInt8FCOutput{"int8 FC output", 0.1, 0.524};
inline constexpr Rate kInt8FCInput{"int8 FC input", 0.028, 0};
inline constexpr Rate kInt8FCProduct{"int8 FC product", 0.0012, 0.0086};

inline constexpr Rate kPoolRead{"NCHW pool read", 0.35, 0.795};
inline constexpr Rate kGlobalRead{"NCHW global pool read", 0.055, 0.111};
inline constexpr Rate kPoolVisit{"NHWC pool visit", 1.5, 2.06};
inline constexpr Rate kGlobalVisit{"NHWC global pool visit", 13, 21.7};
inline constexpr Rate kMaxVector{"int8 max in a vector", 0.012, 0.0268};
inline constexpr Rate kMaxScalar{"int8 max alone", 0.35, 0.88};
inline constexpr Rate kMeanVector{"int8 mean in a vector", 0.055, 0.152};
inline constexpr Rate kMeanScalar{"int8 mean alone", 0.4, 2.9};

inline constexpr Rate kAffine{"NHWC affine element", 0.12, 0.197};
inline constexpr Rate kAffineVector{"int8 affine in a vector", 0.12, 0.305};
inline constexpr Rate kAffineScalar{"int8 affine alone", 1.2, 4.09};
inline constexpr Rate kInt8Clamp{"int8 clamped element", 0.017, 0.0184};
inline constexpr Rate kInt8Pair{"int8 sum of two", 0.12, 0.437};
inline constexpr Rate kInt8Term{"int8 term of a longer sum", 2, 3.36};
inline constexpr Rate kConcatRun{"concat run", 3, 1.67};
inline constexpr Rate kInt8Copy{"int8 concat element", 0.012, 0.0457};
inline constexpr Rate kGate{"NHWC gated element", 4, 0.199};

}  // namespace quantscope::convert::c2::rate
