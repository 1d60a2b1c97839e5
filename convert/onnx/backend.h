// ONNX as a source of nets, and as a target in the QDQ form that ONNX Runtime fuses.
#pragma once

#include <memory>

#include "convert/convert.h"
#include "convert/onnx/model.h"

namespace quantscope::convert::onnx {

class Source : public SourceNet {
 public:
  explicit Source(Model model);

  const std::shared_ptr<const Model>& model() const { return model_; }

  std::shared_ptr<const StoredNet> stored() const override;
  OpenedNet Open(const Batch& typical, const Int8Options& options) const override;

  // Throws Error if the model is of a kind that cannot be converted.
  void CheckConvertible() const;

 private:
  std::shared_ptr<const Model> model_;
};

}  // namespace quantscope::convert::onnx
