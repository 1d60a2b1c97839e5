// The last stage: parameters from a dump reach the DNNLOWP operators as Y_scale and Y_zero_point.
// Everything here checks the whole dump first, and throws Error without having changed anything.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "caffe2/core/net.h"
#include "quant/choose.h"
#include "quant/dump.h"

namespace quantscope {

struct RegistrationOptions {
  // Unset, each operator's arguments and the caffe2_dnnlowp_* flags decide.
  std::optional<ChooseOptions> choose;
  bool is_weight = false;  // Uses their weight settings in place of the activation ones.
  std::filesystem::path qparams_path;  // If given, the parameters are also written there.
};

// Refuses a net that has already run: its operators would ignore the change, or crash on it.
void RegisterParams(caffe2::NetBase& net, const Dump& dump,
                    const RegistrationOptions& options = {});

// For each net created from now on that has int8 operators. A subnet takes the dump that was
// written beside `dump_path` for it. A mismatch makes the net's creation fail. If a qparams
// file is asked for and the dump fits no net, removing the hook is an error (net_hooks.h).
void RegisterParamsOnNewNets(const std::filesystem::path& dump_path,
                             const RegistrationOptions& options = {});

// The same for a definition, to be saved or constructed later.
caffe2::NetDef WithParams(caffe2::NetDef net, const Dump& dump,
                          const RegistrationOptions& options = {});

// The observers of caffe2/quantization/server. Their constructors do all the work, and either
// takes any kind of dump.
class RegisterQuantizationParamsNetObserver : public caffe2::NetObserver {
 public:
  RegisterQuantizationParamsNetObserver(caffe2::NetBase* subject, const std::string& file_name,
                                        bool is_weight = false,
                                        const std::string& qparams_output_file_name = "");
};

class RegisterQuantizationParamsWithHistogramNetObserver final
    : public RegisterQuantizationParamsNetObserver {
 public:
  using RegisterQuantizationParamsNetObserver::RegisterQuantizationParamsNetObserver;
};

}  // namespace quantscope
