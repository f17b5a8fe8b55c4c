/* The rules live with the analysis, which masks older traces by them. */
#include "core/secrets.h"

#include "native/secrets.c"
