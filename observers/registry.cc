#include "observers/registry.h"

#include <pthread.h>

#include "observers/collector.h"

namespace quantscope {
namespace {

void StartChildFromZero() {
  Registry& registry = TheRegistry();
  ++registry.generation;
  for (const auto& weak : registry.collectors) {
    if (const auto collector = weak.lock()) collector->RestartInChild();
  }
  registry.mutex.unlock();
}

[[gnu::constructor]] void GuardRegistryFromForks() {
  pthread_atfork([] { TheRegistry().mutex.lock(); }, [] { TheRegistry().mutex.unlock(); },
                 StartChildFromZero);
}

}  // namespace

Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

}  // namespace quantscope
