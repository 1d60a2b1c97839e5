// Gets dumps to the disk while the process lives, and as it ends.
//
// One background thread writes periodic dumps and refreshes final ones. It also does the last
// write for exit, _exit and SIGTERM, because a signal handler can do no more than wake it.
#pragma once

namespace quantscope {

// Starts the thread unless this process has it, and handles SIGTERM unless the program does.
void StartSaver() noexcept;
// Has it look for work now.
void WakeSaver() noexcept;

// For a process that is about to call _exit: returns once the final dumps are written, or that has
// taken too long. No observed net starts a run afterwards. Safe in a signal handler.
void SaveBeforeImmediateExit() noexcept;
// Exit handlers run in reverse order, so this puts the last write ahead of all those registered so
// far, such as the one that shuts CUDA down.
void SaveBeforeOtherExitHandlers() noexcept;

// A run that started after the last write would be lost, so it must wait for the process to end.
bool ProcessIsEnding() noexcept;
void WaitWhileProcessIsEnding() noexcept;

}  // namespace quantscope
