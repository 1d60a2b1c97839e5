// ThreadSanitizer cannot see the order that prebuilt Caffe2 keeps between threads. These tell it
// of it, and are nothing in any other build.
#pragma once

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace quantscope {

// What a thread did before HintRelease precedes what another does after HintAcquire of that object.
#ifdef __SANITIZE_THREAD__
inline void HintRelease(void* object) { __tsan_release(object); }
inline void HintAcquire(void* object) { __tsan_acquire(object); }
#else
inline void HintRelease(void* /*object*/) {}
inline void HintAcquire(void* /*object*/) {}
#endif

}  // namespace quantscope
