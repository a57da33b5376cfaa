/* Finding an OpenCL driver and its device. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu.h"

#define MAX_PLATFORMS 16

#if __SIZEOF_POINTER__ == 8
#define LIB "lib64"
#else
#define LIB "lib"
#endif

/* Some Mali boards have no ICD loader, or one that knows no platform: only the vendor's own library works. */
static const char *const usual_libraries[] = {
#ifdef __ANDROID__
    "libOpenCL.so",
    "libOpenCL-pixel.so",
    "libGLES_mali.so",
    "libmali.so",
    "/vendor/" LIB "/libOpenCL.so",
    "/system/vendor/" LIB "/libOpenCL.so",
    "/vendor/" LIB "/egl/libGLES_mali.so",
    "/system/vendor/" LIB "/egl/libGLES_mali.so",
#else
    "libOpenCL.so.1", "libOpenCL.so", "libmali.so", "libmali.so.1", "libMali.so",
#endif
};

crossnn_status crossnn_cl_check(const crossnn_cl_gpu *gpu, const char *call, cl_int error) {
    if (error == CL_SUCCESS) return CROSSNN_OK;
    const bool memory = error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_OUT_OF_HOST_MEMORY;
    crossnn_say(&gpu->options, "OpenCL: %s failed with error %d%s", call, (int)error, memory ? ": out of memory" : "");
    return memory ? CROSSNN_OUT_OF_MEMORY : CROSSNN_OPENCL_FAILED;
}

static bool bind_functions(crossnn_cl_api *api, void *library) {
    /* The library of Pixel phones must be switched on, and then hands out its functions itself. */
    void (*enable)(void) = (void (*)(void))dlsym(library, "enableOpenCL");
    void *(*find)(const char *) = (void *(*)(const char *))dlsym(library, "loadOpenCLPointer");
    if (enable) enable();
#define BIND(result, name, parameters)                                                                                 \
    api->name = (result(*) parameters)(find ? find(#name) : dlsym(library, #name));                                    \
    if (!api->name) return false;
    CROSSNN_CL_FUNCTIONS(BIND)
#undef BIND
    return true;
}

static bool find_device(crossnn_cl_gpu *gpu, const cl_platform_id *platforms, cl_uint count, cl_ulong type) {
    for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++) {
        gpu->platform = platforms[i];
        if (gpu->api.clGetDeviceIDs(platforms[i], type, 1, &gpu->device, NULL) == CL_SUCCESS) return true;
    }
    return false;
}

/* NULL if the library, now loaded, gave a device; otherwise why not.
 * It is never unloaded: drivers start threads that outlive their contexts. */
static const char *try_library(crossnn_cl_gpu *gpu, void *library) {
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    if (!bind_functions(&gpu->api, library)) return "lacks the functions of OpenCL 1.2";
    if (gpu->api.clGetPlatformIDs(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS || !count) return "has no platform";
    if (find_device(gpu, platforms, count, CL_DEVICE_TYPE_GPU)) return NULL;
    return find_device(gpu, platforms, count, CL_DEVICE_TYPE_ALL) ? NULL : "has no device";
}

static crossnn_status load_driver(crossnn_cl_gpu *gpu) {
    const char *given = gpu->options.opencl_library ? gpu->options.opencl_library : getenv("CROSSNN_OPENCL_LIBRARY");
    const bool is_given = given && *given;
    const char *const *names = is_given ? &given : usual_libraries;
    const size_t count = is_given ? 1 : sizeof usual_libraries / sizeof *usual_libraries;

    /* The first library that loads says the most; failing that, the first that does not. */
    char reason[CROSSNN_CL_TEXT_BYTES] = "";
    bool any_loaded = false;
    for (size_t i = 0; i < count; i++) {
        void *library = dlopen(names[i], RTLD_NOW);
        const char *problem = library ? try_library(gpu, library) : dlerror();
        if (library && !problem) return CROSSNN_OK;
        if (library && !any_loaded) snprintf(reason, sizeof reason, "%s %s", names[i], problem);
        if (!library && i == 0) snprintf(reason, sizeof reason, "%s", problem ? problem : names[i]);
        any_loaded |= library != NULL;
    }
    crossnn_say(&gpu->options,
                "no OpenCL driver: %s. Install the GPU's driver, or name its library in CROSSNN_OPENCL_LIBRARY",
                reason);
    return CROSSNN_NO_OPENCL;
}

#define QUERY(gpu, what, field) CALL(gpu, clGetDeviceInfo, (gpu)->device, what, sizeof(field), &(field), NULL)

static crossnn_status query_extensions(crossnn_cl_gpu *gpu) {
    size_t bytes = 0;
    TRY(CALL(gpu, clGetDeviceInfo, gpu->device, CL_DEVICE_EXTENSIONS, 0, NULL, &bytes));
    char *names = calloc(bytes + 1, 1);
    if (!names) return CROSSNN_OUT_OF_MEMORY;
    const crossnn_status status = CALL(gpu, clGetDeviceInfo, gpu->device, CL_DEVICE_EXTENSIONS, bytes, names, NULL);
    gpu->has_fp16 = strstr(names, "cl_khr_fp16") != NULL;
    free(names);
    return status;
}

static crossnn_status query_device(crossnn_cl_gpu *gpu) {
    cl_uint has_images = 0;
    TRY(QUERY(gpu, CL_DEVICE_NAME, gpu->name));
    TRY(QUERY(gpu, CL_DEVICE_VERSION, gpu->version));
    if (!strncmp(gpu->version, "OpenCL 1.0", 10) || !strncmp(gpu->version, "OpenCL 1.1", 10)) {
        crossnn_say(&gpu->options, "%s has %s, and the model needs OpenCL 1.2", gpu->name, gpu->version);
        return CROSSNN_NO_OPENCL;
    }
    TRY(QUERY(gpu, CL_DRIVER_VERSION, gpu->driver_version));
    TRY(QUERY(gpu, CL_DEVICE_MAX_WORK_ITEM_SIZES, gpu->group_limits));
    TRY(QUERY(gpu, CL_DEVICE_MAX_MEM_ALLOC_SIZE, gpu->allocation_limit));
    TRY(QUERY(gpu, CL_DEVICE_GLOBAL_MEM_SIZE, gpu->memory_bytes));
    TRY(QUERY(gpu, CL_DEVICE_SINGLE_FP_CONFIG, gpu->float_abilities));
    TRY(QUERY(gpu, CL_DEVICE_IMAGE_SUPPORT, has_images));
    /* Adreno reads images through a faster cache than buffers. Elsewhere only tuning can tell. */
    gpu->prefers_images = strstr(gpu->name, "Adreno") || strstr(gpu->version, "Adreno");
    return has_images ? QUERY(gpu, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, gpu->texel_limit) : CROSSNN_OK;
}

crossnn_status crossnn_cl_open(crossnn_cl_gpu *gpu) {
    TRY(load_driver(gpu));
    TRY(query_device(gpu));
    TRY(query_extensions(gpu));
    const intptr_t properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)gpu->platform, 0};
    TRY_CREATE(gpu->context, gpu, clCreateContext, properties, 1, &gpu->device, NULL, NULL);
    return CROSSNN_OK;
}
