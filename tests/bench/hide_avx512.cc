// Preloaded, it makes every library in the process take this processor for one with AVX2 but
// neither AVX-512 nor VNNI. ONNX Runtime has no setting for that.
//
// Linux can make the CPUID instruction fault. The handler then runs it, and clears some bits.

#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

namespace {

// GCC and Clang have different names for these.
constexpr unsigned kAmxBits = 1U << 22 | 1U << 24 | 1U << 25;

bool AllowCpuid(bool allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed) == 0; }

void AnswerCpuid(int /*signal*/, siginfo_t* /*info*/, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (std::memcmp(reinterpret_cast<const void*>(registers[REG_RIP]), "\x0F\xA2", 2) != 0) {
    std::signal(SIGSEGV, SIG_DFL);  // A real fault, which will now happen again.
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto part = static_cast<unsigned>(registers[REG_RCX]);
  unsigned a = 0, b = 0, c = 0, d = 0;
  AllowCpuid(true);
  __cpuid_count(leaf, part, a, b, c, d);
  AllowCpuid(false);
  if (leaf == 7 && part == 0) {
    b &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
    c &= ~(bit_AVX512VNNI | bit_AVX512VBMI | bit_AVX512VBMI2);
    d &= ~kAmxBits;
  }
  if (leaf == 7 && part == 1) a = d = 0;  // These hold only newer extensions, such as AVX-VNNI.
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

[[gnu::constructor]] void HideAvx512() {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx512f") && !__builtin_cpu_supports("avxvnni")) return;
  struct sigaction action{};
  action.sa_sigaction = AnswerCpuid;
  action.sa_flags = SA_SIGINFO;
  if (sigaction(SIGSEGV, &action, nullptr) == 0 && AllowCpuid(false)) return;
  std::fputs("This processor or kernel cannot hide AVX-512 from a process.\n", stderr);
  _exit(77);
}

}  // namespace
