// The two things that observers need and Caffe2's public interface lacks. This is the only place
// that names its private members, and it stops compiling if they change.
#pragma once

#include <atomic>
#include <memory>

#include "caffe2/core/net.h"
#include "caffe2/core/operator.h"

namespace quantscope {

// The position of the latest operator to fail in this one's workspace. It is the only trace that
// an operator leaves by returning false.
std::atomic<int>& LastFailedPosition(caffe2::OperatorBase& op);

// AttachObserver, but safe while another thread runs the subject, unless the subject has two or
// more observers already. The new one may get a Stop without its Start.
void AttachWhileRunning(caffe2::NetBase& net, std::unique_ptr<caffe2::NetObserver> observer);
void AttachWhileRunning(caffe2::OperatorBase& op,
                        std::unique_ptr<caffe2::ObserverBase<caffe2::OperatorBase>> observer);

}  // namespace quantscope
