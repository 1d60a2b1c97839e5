#include "quant/log.h"

#include <glog/logging.h>
#include <pthread.h>

#include <mutex>

namespace quantscope {
namespace {

// A fork waits for the line being logged, or the child would find glog's own lock held for ever.
constinit std::mutex logging;

[[gnu::constructor]] void GuardLoggingFromForks() {
  const auto unlock = [] { logging.unlock(); };
  pthread_atfork([] { logging.lock(); }, unlock, unlock);
}

}  // namespace

void LogToStderr() {
  if (google::IsGoogleLoggingInitialized()) return;
  FLAGS_logtostderr = true;
  FLAGS_log_prefix = false;
  google::InitGoogleLogging("quantscope");
}

void LogWarning(std::string_view message) {
  const std::scoped_lock lock(logging);
  LOG(WARNING) << "quantscope: warning: " << message;
}

void LogError(std::string_view message) {
  const std::scoped_lock lock(logging);
  LOG(ERROR) << "quantscope: error: " << message;
}

}  // namespace quantscope
