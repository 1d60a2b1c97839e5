#include "observers/saver.h"

#include <fmt/format.h>
#include <semaphore.h>
#include <unistd.h>

#include <csignal>
#include <ctime>
#include <thread>

#include "observers/collector.h"
#include "observers/registry.h"
#include "quant/log.h"

namespace quantscope {
namespace {

using SaverClock = Collector::Clock;

// A stalled disk may delay the end of a process by this much. An ordinary exit is in less hurry.
constexpr std::chrono::seconds kPatience(20);
constexpr std::chrono::seconds kPatienceAtExit(300);

// Signal handlers use this, so it holds nothing that takes a lock.
struct Saver {
  std::atomic<pid_t> process = 0;  // The one in which the thread runs.
  sem_t wake{};
  std::optional<timer_t> watchdog;  // Sends SIGTERM again when our patience is over.

  std::atomic<bool> got_sigterm = false;
  std::atomic<SaverClock::time_point> sigterm_deadline{SaverClock::time_point::max()};
  std::atomic<bool> exiting = false;
  std::atomic<bool> exiting_at_once = false;
  std::atomic<bool> saved_for_exit = false;
};
constinit Saver saver;

bool SaverRunsHere() { return saver.process == getpid(); }

void Nap() {
  const timespec millisecond{0, 1'000'000};
  nanosleep(&millisecond, nullptr);
}

void SetWatchdog(std::chrono::seconds delay) {
  const itimerspec once{.it_value = {delay.count(), 0}};
  if (saver.watchdog) timer_settime(*saver.watchdog, 0, &once, nullptr);
}

// Returns only in the first process of a container, which the default action spares.
void DieOfSigterm() {
  std::signal(SIGTERM, SIG_DFL);
  sigset_t term;
  sigset_t before;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  pthread_sigmask(SIG_UNBLOCK, &term, &before);
  std::raise(SIGTERM);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

sighandler_t SigtermHandler() {
  struct sigaction action{};
  sigaction(SIGTERM, nullptr, &action);
  return action.sa_handler;
}

void OnSigterm(int /*signal*/) {
  const int interrupted_errno = errno;
  // A program's later handler may call the one that it replaced, and then decides for itself.
  if (SigtermHandler() == OnSigterm) {
    if (!SaverRunsHere() || SaverClock::now() >= saver.sigterm_deadline.load()) {
      DieOfSigterm();
    } else if (!saver.got_sigterm.exchange(true)) {
      saver.sigterm_deadline = SaverClock::now() + kPatience;
      SetWatchdog(kPatience);
      sem_post(&saver.wake);
    }
  }
  errno = interrupted_errno;
}

void HandleSigtermUnlessTheProgramDoes() {
  if (SigtermHandler() != SIG_DFL) return;
  struct sigaction ours{};
  ours.sa_handler = OnSigterm;
  ours.sa_flags = SA_RESTART;
  struct sigaction replaced{};
  sigaction(SIGTERM, &ours, &replaced);
  if (replaced.sa_handler != SIG_DFL) sigaction(SIGTERM, &replaced, nullptr);  // It was quicker.
}

// Holds one collector at a time and allocates nothing, so that it works when memory is short.
template <typename Visit>
void ForEachFileInUse(Visit visit) {
  Registry& registry = TheRegistry();
  for (std::shared_ptr<Collector> current;;) {
    std::unique_lock lock(registry.mutex);
    const auto& files = registry.files_in_use;
    const auto next = current ? files.upper_bound(current->path()) : files.begin();
    if (next == files.end()) return;
    const std::shared_ptr<Collector> previous = std::exchange(current, next->second);
    lock.unlock();
    visit(*current);
  }
}

void SleepUntil(SaverClock::time_point time) {
  const std::chrono::nanoseconds since_boot = time.time_since_epoch();
  const auto [seconds, nanoseconds] = std::lldiv(since_boot.count(), 1'000'000'000);
  const timespec until{seconds, nanoseconds};
  sem_clockwait(&saver.wake, CLOCK_MONOTONIC, &until);
  while (sem_trywait(&saver.wake) == 0) {
  }
}

[[noreturn]] void RunSaver() {
  pthread_setname_np(pthread_self(), "quantscope");
  while (true) {
    const bool terminating = saver.got_sigterm;
    const bool exiting = saver.exiting;
    // Once exit has been served, whatever writing needs may be destroyed.
    if ((terminating || exiting) && !saver.saved_for_exit) {
      ForEachFileInUse(std::mem_fn(&Collector::Close));
      saver.saved_for_exit = exiting;
    }
    if (terminating) {
      DieOfSigterm();
      SetWatchdog(std::chrono::seconds(0));
      saver.sigterm_deadline = SaverClock::time_point::max();
      saver.got_sigterm = false;
    }
    SaverClock::time_point next = SaverClock::now() + std::chrono::minutes(1);
    if (!exiting) {
      HandleSigtermUnlessTheProgramDoes();  // It may have put the default back.
      ForEachFileInUse([&](Collector& file) { next = std::min(next, file.KeepUp()); });
    }
    SleepUntil(next);
  }
}

// After a SIGTERM, the process must end by that and not by an exit that overtakes it.
void SaveForExit(std::chrono::seconds patience) {
  if (!SaverRunsHere()) return;
  const SaverClock::time_point deadline = SaverClock::now() + patience;
  saver.exiting = true;
  sem_post(&saver.wake);
  while ((!saver.saved_for_exit || saver.got_sigterm) && SaverClock::now() < deadline) Nap();
}

// The thread takes none of the program's signals, since it inherits our mask.
void StartThread() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  try {
    std::thread(RunSaver).detach();
    saver.process = getpid();
  } catch (const std::exception& error) {
    LogError(fmt::format("no thread could be started, so dumps are written only at the end: {}",
                         error.what()));
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

// A child has neither the thread nor the timer.
[[gnu::constructor]] void ForgetSaverAfterForks() {
  pthread_atfork(nullptr, nullptr, [] { std::construct_at(&saver); });
}

}  // namespace

void StartSaver() noexcept {
  {
    const std::scoped_lock lock(TheRegistry().mutex);
    if (!SaverRunsHere()) {
      sem_init(&saver.wake, /*pshared=*/0, 0);
      sigevent expiry{.sigev_signo = SIGTERM, .sigev_notify = SIGEV_SIGNAL};
      if (timer_t timer{}; !saver.watchdog && timer_create(CLOCK_MONOTONIC, &expiry, &timer) == 0) {
        saver.watchdog = timer;
      }
      StartThread();
      if (!SaverRunsHere()) return;
      SaveBeforeOtherExitHandlers();
      std::at_quick_exit(SaveBeforeImmediateExit);
    }
  }
  HandleSigtermUnlessTheProgramDoes();
  WakeSaver();
}

void WakeSaver() noexcept {
  if (saver.process != 0) sem_post(&saver.wake);
}

void SaveBeforeImmediateExit() noexcept {
  if (!SaverRunsHere()) return;  // The child of a vfork shares this memory with its parent.
  saver.exiting_at_once = true;
  SaveForExit(kPatience);
}

void SaveBeforeOtherExitHandlers() noexcept {
  std::atexit([] { SaveForExit(kPatienceAtExit); });
}

bool ProcessIsEnding() noexcept { return saver.got_sigterm || saver.exiting_at_once; }

void WaitWhileProcessIsEnding() noexcept {
  while (ProcessIsEnding()) Nap();
}

}  // namespace quantscope
