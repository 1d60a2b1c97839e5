// Include before Highway. Leaves out the x86 targets that would only repeat another's code (SSSE3,
// and those newer than plain AVX-512, whose bits lie below HWY_AVX3's) and the scalable ones,
// whose vectors cannot be class members.
#pragma once

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  ((HWY_AVX3 - 1) | HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif
