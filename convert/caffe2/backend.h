// Caffe2 as a source of nets and as a target, whose int8 engine is DNNLOWP.
#pragma once

#include <memory>

#include "convert/caffe2/model.h"
#include "convert/convert.h"

namespace quantscope::convert::c2 {

class StoredModel : public StoredNet {
 public:
  explicit StoredModel(Model model) : model_(std::move(model)) {}

  const Model& model() const { return model_; }

  std::unique_ptr<LoadedNet> Load() const override;
  Files Serialize(std::string_view stem) const override;
  size_t bytes() const override;

 private:
  Model model_;
};

class Source : public SourceNet {
 public:
  explicit Source(Model model) : stored_(std::make_shared<StoredModel>(std::move(model))) {}

  const Model& model() const { return stored_->model(); }

  std::shared_ptr<const StoredNet> stored() const override { return stored_; }
  OpenedNet Open(const Batch& typical, const Int8Options& options) const override;

 private:
  std::shared_ptr<const StoredModel> stored_;
};

}  // namespace quantscope::convert::c2
