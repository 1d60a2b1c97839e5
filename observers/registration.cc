#include "observers/registration.h"

#include "caffe2/core/operator.h"
#include "caffe2/core/tensor_int8.h"
#include "observers/dnnlowp_settings.h"
#include "observers/dump_names.h"
#include "observers/net_hooks.h"
#include "observers/net_layout.h"
#include "observers/range_matching.h"
#include "quant/dump_file.h"
#include "quant/fail.h"
#include "quant/file.h"
#include "quant/log.h"
#include "quant/warnings.h"

namespace quantscope {
namespace {

void SetOutputParams(int output_index, const QuantParams& params, caffe2::OperatorDef& op) {
  const std::string prefix = output_index == 0 ? "Y" : fmt::format("Y{}", output_index + 1);
  // Replaced whole, because the engine ignores a scale that is stored as an integer.
  const auto set = [&](const std::string& name, auto value) {
    *caffe2::GetMutableArgument(name, /*create_if_missing=*/true, &op) =
        caffe2::MakeArgument(name, value);
  };
  set(prefix + "_scale", params.scale);
  set(prefix + "_zero_point", params.zero_point);
}

ChooseOptions SettingsOf(const caffe2::OperatorDef& op, const RegistrationOptions& options) {
  try {
    return options.choose ? *options.choose : DnnlowpSettings(op, options.is_weight);
  } catch (const Error& error) {
    if (op.output().empty()) throw;
    Fail("{} writing {}: {}", op.type(), op.output(0), error.what());
  }
}

// The operators' own definitions, which hold whatever has been registered before, each with the
// engine that Caffe2 chose from its list and the process's preferences.
caffe2::NetDef CurrentDefinition(const caffe2::NetBase& net) {
  caffe2::NetDef def;
  def.set_name(net.Name());
  for (const caffe2::OperatorBase* op : net.GetOperators()) {
    caffe2::OperatorDef& added = *def.add_op() = op->debug_def();
    added.set_engine(op->engine());
  }
  return def;
}

void Apply(caffe2::NetBase& net, const Dump& dump, const RegistrationOptions& options) {
  const caffe2::NetDef def = WithParams(CurrentDefinition(net), dump, options);
  const std::vector<caffe2::OperatorBase*> ops = net.GetOperators();
  for (int i = 0; i < def.op_size(); ++i) {
    if (!TakesOutputParams(def.op(i))) continue;
    const auto registered = std::make_shared<caffe2::OperatorDef>(ops[i]->debug_def());
    *registered->mutable_arg() = def.op(i).arg();
    ops[i]->set_debug_def(registered);
  }
}

void CheckHasNotRun(caffe2::NetBase& net) {
  const caffe2::NetDef def = CurrentDefinition(net);
  int position = 0;
  for (caffe2::OperatorBase* op : net.GetOperators()) {
    if (!TakesOutputParams(def.op(position++))) continue;
    for (int i = 0; i < op->OutputSize(); ++i) {
      if (!op->OutputIsType<caffe2::int8::Int8TensorCPU>(i)) continue;
      Fail(
          "net '{}' has already run (blob {} holds int8 data), so its operators would ignore new "
          "parameters or crash; register before the first run in this workspace",
          net.Name(), op->debug_def().output(i));
    }
  }
}

bool HasInt8Operator(const caffe2::NetDef& net) {
  return std::ranges::any_of(net.op(), TakesOutputParams);
}

bool Fits(const caffe2::NetDef& net, const Dump& dump) {
  try {
    MatchRanges(net, dump);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// The one dump among those beside `path` that fits the net.
std::optional<Dump> FindSiblingDump(const std::filesystem::path& path, const caffe2::NetDef& net) {
  std::vector<Dump> fitting;
  const DumpSetName set(path);
  for (const DumpSetName::Member& member : set.FindMembers()) {
    if (member.period != 0 || member.net.empty()) continue;
    if (Dump dump = ReadDump(set.Path(member)); Fits(net, dump)) fitting.push_back(std::move(dump));
  }
  if (fitting.size() > 1) {
    Fail("both {} and {} fit net '{}'", fitting[0].source, fitting[1].source, net.name());
  }
  return fitting.empty() ? std::nullopt : std::optional(std::move(fitting[0]));
}

}  // namespace

caffe2::NetDef WithParams(caffe2::NetDef net, const Dump& dump,
                          const RegistrationOptions& options) {
  std::vector<std::optional<QuantParams>> chosen(dump.tensors.size());
  std::vector<const TensorRecord*> used;
  for (const Match& match : MatchRanges(net, dump)) {
    caffe2::OperatorDef& op = *net.mutable_op(match.op_index);
    if (!TakesOutputParams(op) && options.qparams_path.empty()) continue;
    const QuantParams params = Choose(dump, *match.tensor, SettingsOf(op, options));
    if (TakesOutputParams(op)) SetOutputParams(match.output_index, params, op);
    auto& listed = chosen[match.tensor - dump.tensors.data()];
    if (listed) continue;  // Its writer's parameters are listed, not a later conversion's.
    listed = params;
    used.push_back(match.tensor);
  }
  for (const std::string& warning : WarningsAbout(used)) LogWarning(warning);
  if (const std::string missing = dump.MissingShards(); !missing.empty()) LogWarning(missing);
  if (options.qparams_path.empty()) return net;
  std::vector<QuantParams> all;
  all.reserve(chosen.size());
  for (size_t i = 0; i < chosen.size(); ++i) {
    all.push_back(chosen[i] ? *chosen[i] : Choose(dump, dump.tensors[i], SettingsOf({}, options)));
  }
  WriteFile(options.qparams_path, FormatQparams(dump, all));
  return net;
}

void RegisterParams(caffe2::NetBase& net, const Dump& dump, const RegistrationOptions& options) {
  CheckHasNotRun(net);
  Apply(net, dump, options);
}

void RegisterParamsOnNewNets(const std::filesystem::path& dump_path,
                             const RegistrationOptions& options) {
  if (!options.qparams_path.empty()) CheckWritable(options.qparams_path);
  const auto has_fitted = std::make_shared<std::atomic<bool>>(false);
  auto on_new_net = [dump = ReadDump(dump_path), path = std::filesystem::absolute(dump_path),
                     options, has_fitted](caffe2::NetBase& net) {
    const caffe2::NetDef def = CurrentDefinition(net);
    if (!Fits(def, dump)) {
      if (!HasInt8Operator(def)) return;
      if (const std::optional<Dump> own = FindSiblingDump(path, def)) {
        return Apply(net, *own, {options.choose, options.is_weight});
      }
    }
    Apply(net, dump, options);
    *has_fitted = true;
  };
  const auto unfinished_work = [dump_path, qparams = options.qparams_path, has_fitted] {
    if (qparams.empty() || *has_fitted) return std::string();
    std::error_code absent;
    return fmt::format("{} fitted no net that was created, so {} was not written{}",
                       dump_path.string(), qparams.string(),
                       std::filesystem::exists(qparams, absent) ? " and is out of date" : "");
  };
  AddNetHook({std::move(on_new_net), unfinished_work});
}

RegisterQuantizationParamsNetObserver::RegisterQuantizationParamsNetObserver(
    caffe2::NetBase* subject, const std::string& file_name, bool is_weight,
    const std::string& qparams_output_file_name)
    : caffe2::NetObserver(subject) {
  const Dump dump = ReadDump(file_name);
  // Constructed from a global hook, it meets init nets too.
  const caffe2::NetDef def = CurrentDefinition(*subject);
  if (ExternalReads(def).empty() && !HasInt8Operator(def) && !Fits(def, dump)) return;
  RegisterParams(*subject, dump,
                 {.is_weight = is_weight, .qparams_path = qparams_output_file_name});
}

}  // namespace quantscope
