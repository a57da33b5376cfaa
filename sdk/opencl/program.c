/* Compiling a model's OpenCL program, and keeping the result on disk for the next start. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gpu.h"

#define PATH_BYTES 4096
#define CACHE_FORMAT UINT64_C(0x313030304C434E58) /* "XNCL0001" */
#define MAX_BINARY_BYTES (UINT64_C(1) << 30)
#define EMPTY_HASH UINT64_C(0xCBF29CE484222325)

/* A cache file is this, and then the driver's binary. Drivers may crash on a damaged one, so they never see it. */
typedef struct cache_header {
    uint64_t format, key, bytes, checksum;
} cache_header;

/* The path names the source, options and device, and the key also the driver: its update replaces the file. */
typedef struct cache_entry {
    char path[PATH_BYTES];
    uint64_t key;
} cache_entry;

/* FNV-1a. */
static uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) hash = (hash ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001B3);
    return hash;
}

static uint64_t hash_text(uint64_t hash, const char *text) { return hash_bytes(hash, text, strlen(text) + 1); }

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool locate(const crossnn_cl_gpu *gpu, const crossnn_cl_plan *plan, const char *flags, cache_entry *entry) {
    const char *folder = gpu->options.opencl_cache, *below = "";
    if (!folder || !*folder) folder = variable("CROSSNN_OPENCL_CACHE");
#ifdef __ANDROID__
    /* Nobody has a home to write in, but the adb shell has this. */
    if (!folder && (folder = variable("TMPDIR"))) below = "/crossnn/opencl";
#endif
    if (!folder && (folder = variable("XDG_CACHE_HOME"))) below = "/crossnn/opencl";
    if (!folder && (folder = variable("HOME"))) below = "/.cache/crossnn/opencl";
    if (!folder) return false;
    const uint64_t name = hash_text(hash_text(hash_text(EMPTY_HASH, plan->source_hash), flags), gpu->name);
    entry->key = hash_text(hash_text(name, gpu->version), gpu->driver_version);
    return snprintf(entry->path, PATH_BYTES, "%s%s/%016llx.bin", folder, below, (unsigned long long)name) < PATH_BYTES;
}

/* NULL once the program is made; otherwise what is wrong with the file. */
static const char *load_binary(const crossnn_cl_gpu *gpu, FILE *file, uint64_t key, const char *flags,
                               cl_program *program) {
    cache_header header;
    if (fread(&header, sizeof header, 1, file) != 1 || header.format != CACHE_FORMAT) return "is damaged";
    if (header.key != key) return "is from another driver";
    if (!header.bytes || header.bytes > MAX_BINARY_BYTES) return "is damaged";
    const size_t bytes = (size_t)header.bytes;
    unsigned char *binary = malloc(bytes);
    if (!binary) return "does not fit in memory";

    const char *problem = "is damaged";
    if (fread(binary, 1, bytes, file) == bytes && hash_bytes(EMPTY_HASH, binary, bytes) == header.checksum) {
        const unsigned char *binaries[] = {binary};
        cl_int error = CL_SUCCESS;
        *program = gpu->api.clCreateProgramWithBinary(gpu->context, 1, &gpu->device, &bytes, binaries, NULL, &error);
        if (error == CL_SUCCESS) error = gpu->api.clBuildProgram(*program, 1, &gpu->device, flags, NULL, NULL);
        problem = error == CL_SUCCESS ? NULL : "was refused by the driver";
    }
    free(binary);
    return problem;
}

static bool load(const crossnn_cl_gpu *gpu, const cache_entry *entry, const char *flags, cl_program *program) {
    FILE *file = fopen(entry->path, "rb");
    if (!file) return false;
    const char *problem = load_binary(gpu, file, entry->key, flags, program);
    fclose(file);
    if (!problem) return true;
    crossnn_say(&gpu->options, "the cached OpenCL program %s %s; compiling it again", entry->path, problem);
    if (*program) (void)CALL(gpu, clReleaseProgram, *program);
    *program = NULL;
    return false;
}

/* Failures show when the file is opened. */
static void make_parents(char *path) {
    for (char *end = path + 1; *end; end++) {
        if (*end != '/') continue;
        *end = '\0';
        mkdir(path, 0700);
        *end = '/';
    }
}

/* Other processes and threads may be storing the same entry: each writes its own file, and renames it. */
static bool write_entry(const cache_entry *entry, const unsigned char *binary, size_t bytes) {
    char temporary[PATH_BYTES + 64];
    snprintf(temporary, sizeof temporary, "%s.%ld.%p", entry->path, (long)getpid(), (const void *)binary);
    make_parents(temporary);
    FILE *file = fopen(temporary, "wb");
    if (!file) return false;
    const cache_header header = {CACHE_FORMAT, entry->key, bytes, hash_bytes(EMPTY_HASH, binary, bytes)};
    const bool written = fwrite(&header, sizeof header, 1, file) == 1 && fwrite(binary, 1, bytes, file) == bytes;
    if (fclose(file) == 0 && written && rename(temporary, entry->path) == 0) return true;
    remove(temporary);
    return false;
}

static bool store(const crossnn_cl_gpu *gpu, const cache_entry *entry, cl_program program) {
    size_t bytes = 0;
    if (CALL(gpu, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, NULL) != CROSSNN_OK)
        return false;
    unsigned char *binary = bytes ? malloc(bytes) : NULL;
    const bool stored =
        binary &&
        CALL(gpu, clGetProgramInfo, program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL) == CROSSNN_OK &&
        write_entry(entry, binary, bytes);
    free(binary);
    return stored;
}

static void say_build_log(const crossnn_cl_gpu *gpu, cl_program program) {
    size_t bytes = 0;
    if (CALL(gpu, clGetProgramBuildInfo, program, gpu->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes) != CROSSNN_OK)
        return;
    char *log = calloc(bytes + 1, 1);
    if (log &&
        CALL(gpu, clGetProgramBuildInfo, program, gpu->device, CL_PROGRAM_BUILD_LOG, bytes, log, NULL) == CROSSNN_OK)
        crossnn_say(&gpu->options, "the OpenCL compiler of %s said: %s", gpu->name, log);
    free(log);
}

static crossnn_status compile(const crossnn_cl_gpu *gpu, const crossnn_cl_plan *plan, const char *flags,
                              cl_program *program) {
    TRY_CREATE(*program, gpu, clCreateProgramWithSource, gpu->context, (cl_uint)plan->source_count,
               (const char **)(uintptr_t)plan->sources, NULL);
    const crossnn_status status = CALL(gpu, clBuildProgram, *program, 1, &gpu->device, flags, NULL, NULL);
    if (status != CROSSNN_OK) say_build_log(gpu, *program);
    return status;
}

crossnn_status crossnn_cl_program(const crossnn_cl_gpu *gpu, const crossnn_cl_plan *plan, cl_program *program) {
    /* Quantizing a float is a division, and gives the reference's bits only if that is correctly rounded. */
    const bool exact_division = gpu->float_abilities & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    char flags[160];
    snprintf(flags, sizeof flags, "-cl-std=CL1.2 -w -DTEXEL_LIMIT=%zu -DPREFERS_IMAGES=%d -DHAS_FP16=%d%s",
             gpu->texel_limit, gpu->prefers_images, gpu->has_fp16,
             exact_division ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");

    cache_entry entry;
    const bool has_cache = locate(gpu, plan, flags, &entry);
    if (has_cache && load(gpu, &entry, flags, program)) return CROSSNN_OK;
    TRY(compile(gpu, plan, flags, program));
    if (!has_cache || !store(gpu, &entry, *program))
        crossnn_say(&gpu->options,
                    "cannot cache the OpenCL program in %s, so every start compiles it. "
                    "Name a writable folder in options.opencl_cache or CROSSNN_OPENCL_CACHE",
                    has_cache ? entry.path : "a home folder");
    return CROSSNN_OK;
}
