#include "cpu/loops.h"

#include <cstdlib>
#include <string_view>

namespace tiebreak::cpu {
namespace {

const Loops& choose() {
  const char* wanted = std::getenv("TIEBREAK_CPU");
  if (wanted && std::string_view(wanted) == "portable") return portable::kLoops;
#ifdef __x86_64__
  // Every processor with these three has F16C too, which not every compiler can ask about.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    return avx2::kLoops;
  }
#endif
  return portable::kLoops;
}

}  // namespace

const Loops& loops() {
  static const Loops& chosen = choose();
  return chosen;
}

}  // namespace tiebreak::cpu
