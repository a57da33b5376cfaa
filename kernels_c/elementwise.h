/* What the generated expression of a Map may call. */
#ifndef CROSSNN_KERNELS_ELEMENTWISE_H
#define CROSSNN_KERNELS_ELEMENTWISE_H

#include "kernels_c/arithmetic.h"
#include "kernels_c/elements.h"

#endif
