// Lets observers that were constructed apart find one object by name, such as the collector of the
// file that they all name. The only list behind it is Caffe2's own, of live workspaces.
#pragma once

#include <memory>
#include <string>

namespace quantscope {

std::shared_ptr<void> MeetAt(const std::string& name, std::shared_ptr<void> offer);

// Returns the object already posted under `name`, or else posts `offer`. It stays posted for as
// long as a pointer that this function returned for it lives. One name must mean one type.
template <typename T>
std::shared_ptr<T> Rendezvous(const std::string& name, const std::shared_ptr<T>& offer) {
  return std::static_pointer_cast<T>(MeetAt(name, offer));
}

}  // namespace quantscope
