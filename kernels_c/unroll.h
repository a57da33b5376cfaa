/* With every bound a constant, compilers would unroll far more than pays, and take long over it. */
#ifndef CROSSNN_KERNELS_UNROLL_H
#define CROSSNN_KERNELS_UNROLL_H

#define UNROLL_NONE _Pragma("GCC unroll 1")
#define UNROLL_ALL _Pragma("GCC unroll 16")

#endif
