// What observers share across the whole process, because they are constructed apart and must still
// agree on who writes a file and who is attached to a net.
#pragma once

#include <atomic>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace caffe2 {
class NetBase;
}

namespace quantscope {

class Collector;
class NetTap;
struct HookList;

struct Registry {
  // Guards these members, and also the links between observations, collectors, probes and taps. A
  // fork waits for it, so the child finds all of those whole. It is never held over a file
  // operation or a run. The counts have other locks, and a child replaces them unread.
  std::mutex mutex;

  std::vector<std::weak_ptr<Collector>> collectors;
  std::map<std::filesystem::path, std::shared_ptr<Collector>> files_in_use;
  std::map<const caffe2::NetBase*, NetTap*> taps;
  std::weak_ptr<HookList> hooks;  // Caffe2 owns the list, and so can clear it.

  // The counts and writers of a forked child's parent. They may be locked or half changed, so they
  // are never read or destroyed.
  std::vector<std::shared_ptr<void>> abandoned;
  // How many forks lie between the first process and this one.
  std::atomic<int> generation = 0;
};

// It is never destroyed, because nets may outlive any static object.
Registry& TheRegistry();

}  // namespace quantscope
