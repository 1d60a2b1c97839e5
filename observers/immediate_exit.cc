// The C library's ways to end a process without its exit handlers, which is how forked workers
// end. These take their place in a program that links or preloads this library.

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "observers/saver.h"

extern "C" void _exit(int status) {
  quantscope::SaveBeforeImmediateExit();
  while (true) syscall(SYS_exit_group, status);
}

extern "C" void _Exit(int status) noexcept { _exit(status); }
