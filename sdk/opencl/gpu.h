/* What the files of the OpenCL driver share. */
#ifndef CROSSNN_OPENCL_GPU_H
#define CROSSNN_OPENCL_GPU_H

#include "plan.h"

#define CROSSNN_CL_TEXT_BYTES 256

typedef struct crossnn_cl_gpu {
    crossnn_options options;
    crossnn_cl_api api;
    cl_platform_id platform;
    cl_device_id device;
    cl_context context;
    char name[CROSSNN_CL_TEXT_BYTES], version[CROSSNN_CL_TEXT_BYTES], driver_version[CROSSNN_CL_TEXT_BYTES];
    size_t group_limits[16]; /* For each dimension; devices have three or a few more. */
    cl_ulong allocation_limit, memory_bytes, float_abilities;
    size_t texel_limit; /* 0 without images. */
    bool prefers_images, has_fp16;
} crossnn_cl_gpu;

/* Loads the first driver that has a device, preferring its GPU, and makes a context. */
crossnn_status crossnn_cl_open(crossnn_cl_gpu *gpu);

/* The status for an OpenCL error code. A failure is reported with the name of the call. */
crossnn_status crossnn_cl_check(const crossnn_cl_gpu *gpu, const char *call, cl_int error);

/* The plan's program: from the cache, or else compiled and then cached. */
crossnn_status crossnn_cl_program(const crossnn_cl_gpu *gpu, const crossnn_cl_plan *plan, cl_program *program);

#define TRY(expression)                                                                                                \
    do {                                                                                                               \
        const crossnn_status tried = (expression);                                                                     \
        if (tried != CROSSNN_OK) return tried;                                                                         \
    } while (0)

/* Calls a function that returns an error code. */
#define CALL(gpu, function, ...) crossnn_cl_check(gpu, #function, (gpu)->api.function(__VA_ARGS__))

/* Calls a function that returns an object, and returns from the caller if it fails. */
#define TRY_CREATE(object, gpu, function, ...)                                                                         \
    do {                                                                                                               \
        cl_int error = CL_SUCCESS;                                                                                     \
        (object) = (gpu)->api.function(__VA_ARGS__, &error);                                                           \
        TRY(crossnn_cl_check(gpu, #function, error));                                                                  \
    } while (0)

#endif
