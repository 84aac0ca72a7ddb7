/* The extension for a processor with vectors of 256 bits. */

#define NAME avx2
#define LANES 2
#define FEATURES "avx2,bmi,bmi2"
#define HAS_FEATURES(has) (has("avx2") && has("bmi") && has("bmi2"))

#include "module.h"
