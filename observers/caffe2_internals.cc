#include "observers/caffe2_internals.h"

#include "observers/registry.h"
#include "observers/tsan_hints.h"

namespace quantscope {
namespace {

using caffe2::NetBase;
using caffe2::Observable;
using caffe2::OperatorBase;

// An explicit instantiation is the one place where C++ lets us name a private member.
caffe2::Workspace* WorkspaceOf(OperatorBase& op);

template <auto kMember>
struct WorkspaceAccess {
  friend caffe2::Workspace* WorkspaceOf(OperatorBase& op) { return op.*kMember; }
};
template struct WorkspaceAccess<&OperatorBase::operator_ws_>;

void Publish(Observable<NetBase>&, std::unique_ptr<Observable<NetBase>::Observer>);
void Publish(Observable<OperatorBase>&, std::unique_ptr<Observable<OperatorBase>::Observer>);

template <typename T>
union Undestroyed {
  Undestroyed() : value() {}
  ~Undestroyed() {}
  T value;
};

// A run may be walking the list, so its old storage is neither freed nor emptied.
template <typename Observer>
void GrowBesideReaders(std::vector<std::unique_ptr<Observer>>& list) {
  using List = std::vector<std::unique_ptr<Observer>>;
  const auto former = std::make_shared<Undestroyed<List>>();
  TheRegistry().abandoned.emplace_back(former);
  former->value.reserve(2 * list.size());
  for (const auto& observer : list) former->value.emplace_back(observer.get());
  list.swap(former->value);
}

// A running subject reads its count of observers without a lock. It then calls nothing if that is
// 0, a cached pointer if it is 1, and only otherwise walks the list. Caffe2 stores the count before
// the pointer, so a run can call garbage. We store it last, and x86 keeps loads in order.
template <typename Subject, auto kList, auto kCached, auto kCount>
struct ObserverAccess {
  friend void Publish(Observable<Subject>& subject,
                      std::unique_ptr<caffe2::ObserverBase<Subject>> observer) {
    HintRelease(observer.get());
    auto& list = subject.*kList;
    if (list.size() >= 2 && list.size() == list.capacity()) GrowBesideReaders(list);
    list.push_back(std::move(observer));
    if (list.size() == 1) subject.*kCached = list.front().get();
    std::atomic_ref(subject.*kCount).store(list.size(), std::memory_order_release);
  }
};
template struct ObserverAccess<NetBase, &Observable<NetBase>::observers_list_,
                               &Observable<NetBase>::observer_cache_,
                               &Observable<NetBase>::num_observers_>;
template struct ObserverAccess<OperatorBase, &Observable<OperatorBase>::observers_list_,
                               &Observable<OperatorBase>::observer_cache_,
                               &Observable<OperatorBase>::num_observers_>;

}  // namespace

std::atomic<int>& LastFailedPosition(OperatorBase& op) {
  return WorkspaceOf(op)->last_failed_op_net_position;
}

void AttachWhileRunning(NetBase& net, std::unique_ptr<caffe2::NetObserver> observer) {
  Publish(net, std::move(observer));
}

void AttachWhileRunning(OperatorBase& op,
                        std::unique_ptr<caffe2::ObserverBase<OperatorBase>> observer) {
  Publish(op, std::move(observer));
}

}  // namespace quantscope
