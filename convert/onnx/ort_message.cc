#include "convert/onnx/ort_message.h"

#include <regex>

namespace quantscope::convert::onnx {

std::string TidyMessage(std::string message) {
  // A message may quote a whole node, and the regular expressions recurse on each character.
  constexpr size_t kLongest = 3000;
  if (message.size() > kLongest) message.replace(kLongest, std::string::npos, "...");

  const std::string place = R"([^\s:]+\.(?:cc|cpp|h):\d+ )";
  const std::string signature =
      R"([^()]*?::[^\s()]+\(.*?\)(?:::<lambda.*?\)>)*(?: const)?(?: \[with .*?\])?(?= |$))";
  const std::pair<std::string, const char*> replacements[] = {
      {R"(\s+)", " "},
      {R"(\[ONNXRuntimeError\] : \d+ : \w+ : )", ""},
      {R"(Non-zero status code returned while running (\S+) node\. Name:'(.*?)' Status Message:)",
       "$1 node '$2':"},
      {" node '':", ":"},
      {place + R"(.*? was false\. (?=\S))", ""},
      {place + signature + " ?", ""},
      {place + R"(\S+ ?)", ""},
      {" Please fix either the inputs/outputs or the model.", ""},
      {R"(^ |[ .]+$)", ""},
  };
  for (const auto& [pattern, replacement] : replacements) {
    message = std::regex_replace(message, std::regex(pattern), replacement);
  }
  return message;
}

}  // namespace quantscope::convert::onnx
