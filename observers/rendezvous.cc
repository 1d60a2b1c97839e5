#include "observers/rendezvous.h"

#include "caffe2/core/workspace.h"

namespace quantscope {
namespace {

struct Posting {
  std::shared_ptr<void> object;
  std::weak_ptr<Posting> posted;  // Itself, while posted. Guarded by ForEach's lock.
};

// An empty workspace whose root folder is the name. As the first base, the posting is complete
// before the workspace joins Caffe2's list, and until it has left it.
struct Signpost : Posting, caffe2::Workspace {
  Signpost(const std::string& label, std::shared_ptr<void> offer)
      : Posting{std::move(offer)}, Workspace(label) {}
};

}  // namespace

std::shared_ptr<void> MeetAt(const std::string& name, std::shared_ptr<void> offer) {
  const std::string label = std::string("\0quantscope ", 12) + name;  // No real folder holds a NUL.
  const auto own = std::make_shared<Signpost>(label, std::move(offer));
  std::shared_ptr<Posting> found;
  // One pass holds the lock throughout, so of several racing callers exactly one stays posted.
  caffe2::Workspace::ForEach([&](caffe2::Workspace* workspace) {
    if (found || workspace->RootFolder() != label) return;
    found = static_cast<Signpost*>(workspace)->posted.lock();
    if (found) {
      own->posted.reset();
    } else if (workspace == own.get()) {
      own->posted = own;
    }
  });
  if (!found) found = own;
  return {found, found->object.get()};
}

}  // namespace quantscope
