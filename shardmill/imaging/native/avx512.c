/* The extension for a processor with vectors of 512 bits: Ice Lake, Zen 4 and later. */

#define NAME avx512
#define LANES 4
#define FEATURES "avx2,bmi,bmi2,avx512f,avx512bw,avx512vl,avx512vnni,avx512vbmi"
#define HAS_FEATURES(has) \
    (has("bmi2") && has("avx512bw") && has("avx512vl") && has("avx512vnni") && has("avx512vbmi"))

#include "module.h"
