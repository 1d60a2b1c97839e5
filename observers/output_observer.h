// The base of every operator observer: it looks at an operator only after a successful run.
#pragma once

#include <exception>

#include "caffe2/core/observer.h"
#include "caffe2/core/operator.h"

namespace quantscope {

class OutputObserver : public caffe2::ObserverBase<caffe2::OperatorBase> {
 public:
  explicit OutputObserver(caffe2::OperatorBase* op);

  void Start() final;
  void Stop() final;

 protected:
  virtual void BeforeRun() {}
  virtual void AfterSuccess() = 0;
  virtual void AfterFailure() {}

 private:
  std::atomic<int>& last_failed_position_;
  std::exception_ptr exception_at_start_;
};

}  // namespace quantscope
