// What the subcommands of `quantscope` share: flags, help and the way they fail.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "quant/choose.h"

namespace quantscope {

struct Command {
  std::string usage;
  std::string summary;
  std::vector<std::string> flags;  // The only ones that it lists and accepts.
  bool chooses = false;            // Takes the flags behind ChooseOptionsFromFlags too.
  std::function<int(const std::vector<std::string>& operands)> run;  // Gives the exit status.
};

// Returns the exit status. A failure is one line on stderr.
int Run(const Command& command, int argc, char** argv);

bool FlagGiven(const std::string& name);
// The value of a string flag. Throws Error if it is empty.
std::string RequiredFlag(const std::string& name);
ChooseOptions ChooseOptionsFromFlags();

// Throws Error if the text does not all get out.
void Print(std::string_view text);

}  // namespace quantscope
