/* All that the runner takes from the C library. Android builds have no headers, so there it is declared by hand. */
#ifndef CROSSNN_RUNNER_SYSTEM_H
#define CROSSNN_RUNNER_SYSTEM_H

#ifdef __ANDROID__
#include <stddef.h>

typedef struct FILE FILE;
typedef struct cpu_set cpu_set_t;
struct timespec {
    long tv_sec, tv_nsec;
};
#define CLOCK_MONOTONIC 1

extern FILE *stdout, *stderr;
FILE *fopen(const char *path, const char *mode);
int fclose(FILE *file);
size_t fread(void *data, size_t size, size_t count, FILE *file);
size_t fwrite(const void *data, size_t size, size_t count, FILE *file);
int fprintf(FILE *file, const char *format, ...);
void perror(const char *prefix);
void *calloc(size_t count, size_t size);
void free(void *memory);
__attribute__((noreturn)) void exit(int status);
long strtol(const char *text, char **end, int base);
int strcmp(const char *a, const char *b);
int memcmp(const void *a, const void *b, size_t bytes);
void *memcpy(void *to, const void *from, size_t bytes);
int clock_gettime(int clock, struct timespec *time);
int sched_setaffinity(int pid, size_t bytes, const cpu_set_t *cpus);
unsigned umask(unsigned mask);
#else
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#endif

#endif
