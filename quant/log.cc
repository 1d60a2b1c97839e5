#include "quant/log.h"

#include <glog/logging.h>

namespace quantscope {

void LogToStderr() {
  if (google::IsGoogleLoggingInitialized()) return;
  FLAGS_logtostderr = true;
  FLAGS_log_prefix = false;
  google::InitGoogleLogging("quantscope");
}

void LogWarning(std::string_view message) { LOG(WARNING) << "quantscope: warning: " << message; }

void LogError(std::string_view message) { LOG(ERROR) << "quantscope: error: " << message; }

}  // namespace quantscope
