// The inner loops for the compiler's baseline, such as SSE2 or NEON.
#define TIEBREAK_TARGET portable
#include "cpu/simd/table.h"
