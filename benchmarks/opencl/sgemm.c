/* sgemm M N K [M N K]...: prints the median milliseconds of CLBlast's SGEMM for each shape, on the first device.
 * The weights are tried in both layouts, and the faster counts. */
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { RUNS = 9 };

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static int ascending(const void *a, const void *b) { return *(const double *)a > *(const double *)b ? 1 : -1; }

static cl_mem ones(cl_context context, cl_command_queue queue, size_t count) {
    const float one = 1;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, count * sizeof one, NULL, NULL);
    if (clEnqueueFillBuffer(queue, buffer, &one, sizeof one, 0, count * sizeof one, 0, NULL, NULL)) exit(1);
    return buffer;
}

int main(int argc, char **argv) {
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    for (int i = 1; i + 2 < argc; i += 3) {
        const size_t m = atol(argv[i]), n = atol(argv[i + 1]), k = atol(argv[i + 2]);
        cl_mem a = ones(context, queue, m * k), b = ones(context, queue, k * n), c = ones(context, queue, m * n);
        double times[2][RUNS];
        for (int transposed = 0; transposed < 2; transposed++) {
            for (int run = -1; run < RUNS; run++) {
                const double start = milliseconds();
                const CLBlastTranspose layout = transposed ? CLBlastTransposeYes : CLBlastTransposeNo;
                if (CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, layout, m, n, k, 1, a, 0, k, b, 0,
                                 transposed ? k : n, 0, c, 0, n, &queue, NULL) ||
                    clFinish(queue))
                    return 1;
                if (run >= 0) times[transposed][run] = milliseconds() - start;
            }
            qsort(times[transposed], RUNS, sizeof(double), ascending);
        }
        printf("%f\n", times[times[1][RUNS / 2] < times[0][RUNS / 2]][RUNS / 2]);
        clReleaseMemObject(a), clReleaseMemObject(b), clReleaseMemObject(c);
    }
    return 0;
}
