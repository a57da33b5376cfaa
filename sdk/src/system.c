/* Linux and Android. Locks and CPU sets go through system calls, whose types are the same under every C library. */
#define _GNU_SOURCE
#include "system.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { FUTEX_WAIT_IN_PROCESS = 128, FUTEX_WAKE_IN_PROCESS = 129 };
enum { AUXILIARY_HWCAP = 16, AUXILIARY_HWCAP2 = 26 };

/* The number in one of a CPU's files in sysfs, or 0. */
static unsigned long cpu_attribute(int cpu, const char *name, int base) {
    char path[96], text[32] = {0};
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/%s", cpu, name);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    const long length = read(file, text, sizeof text - 1);
    close(file);
    return length > 0 ? strtoul(text, NULL, base) : 0;
}

static int includes(const crossnn_cores *cores, int cpu) {
    return cores->mask[cpu / CROSSNN_MASK_BITS] >> cpu % CROSSNN_MASK_BITS & 1;
}

crossnn_cores crossnn_system_big_cores(void) {
    crossnn_cores allowed = {{0}, 0, 0}, big = allowed;
    if (syscall(SYS_sched_getaffinity, 0, sizeof allowed.mask, allowed.mask) < 0) allowed.mask[0] = 1;

    unsigned long speeds[CROSSNN_MAX_CPUS], slowest = -1UL, fastest = 0;
    for (int cpu = 0; cpu < CROSSNN_MAX_CPUS; cpu++) {
        if (!includes(&allowed, cpu)) continue;
        speeds[cpu] = cpu_attribute(cpu, "cpu_capacity", 10);
        if (!speeds[cpu]) speeds[cpu] = cpu_attribute(cpu, "cpufreq/cpuinfo_max_freq", 10);
        if (speeds[cpu] < slowest) slowest = speeds[cpu];
        if (speeds[cpu] >= fastest) fastest = speeds[cpu], big.fastest = cpu;
    }
    /* Cores within a tenth of each other are one cluster with differing turbo limits. */
    const int uniform = fastest - slowest <= fastest / 10;
    for (int cpu = 0; cpu < CROSSNN_MAX_CPUS; cpu++) {
        if (!includes(&allowed, cpu) || (!uniform && speeds[cpu] == slowest)) continue;
        big.mask[cpu / CROSSNN_MASK_BITS] |= 1UL << cpu % CROSSNN_MASK_BITS;
        big.count++;
    }
    return big;
}

void crossnn_system_stay_on(const crossnn_cores *cores) {
    /* Only a preference: the results are the same where a sandbox forbids it. */
    syscall(SYS_sched_setaffinity, 0, sizeof cores->mask, cores->mask);
}

/* Bit numbers are from the kernel's uapi/asm/hwcap.h. */
uint32_t crossnn_system_features(void) {
    uint32_t features = 0;
#if defined(__aarch64__)
    const unsigned long first = getauxval(AUXILIARY_HWCAP), second = getauxval(AUXILIARY_HWCAP2);
    if (first >> 1 & 1) features |= CROSSNN_FEATURE_NEON | CROSSNN_FEATURE_FMA;
    if (first >> 9 & first >> 10 & 1) features |= CROSSNN_FEATURE_FP16;
    if (first >> 20 & 1) features |= CROSSNN_FEATURE_DOTPROD;
    if (second >> 13 & 1) features |= CROSSNN_FEATURE_I8MM;
#elif defined(__arm__)
    const unsigned long first = getauxval(AUXILIARY_HWCAP);
    if (first >> 12 & 1) features |= CROSSNN_FEATURE_NEON;
    if (first >> 16 & 1) features |= CROSSNN_FEATURE_FMA;
#endif
    return features;
}

uint32_t crossnn_system_cpu_part(int cpu) {
    unsigned long midr = cpu_attribute(cpu, "regs/identification/midr_el1", 16);
#if defined(__aarch64__)
    const int kernel_emulates_midr = getauxval(AUXILIARY_HWCAP) >> 11 & 1;
    if (!midr && kernel_emulates_midr) __asm__ volatile("mrs %0, midr_el1" : "=r"(midr));
#endif
    return (midr >> 24 & 0xff) == 'A' ? midr >> 4 & 0xfff : 0;
}

void *crossnn_system_allocate(size_t bytes) { return malloc(bytes); }

void crossnn_system_free(void *memory) { free(memory); }

uint64_t crossnn_system_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

int crossnn_system_start(crossnn_thread *thread, void *(*function)(void *), void *argument) {
    pthread_t started;
    const int error = pthread_create(&started, NULL, function, argument);
    if (!error) *thread = (crossnn_thread)started;
    return error;
}

void crossnn_system_join(crossnn_thread thread) { pthread_join((pthread_t)thread, NULL); }

void crossnn_system_sleep(uint32_t *word, uint32_t value) {
    syscall(SYS_futex, word, FUTEX_WAIT_IN_PROCESS, value, NULL, NULL, 0);
}

void crossnn_system_wake(uint32_t *word) { syscall(SYS_futex, word, FUTEX_WAKE_IN_PROCESS, 1, NULL, NULL, 0); }

void crossnn_say(const crossnn_options *options, const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (options->on_message)
        options->on_message(options->user_data, message);
    else
        dprintf(STDERR_FILENO, "crossnn: %s\n", message);
}
