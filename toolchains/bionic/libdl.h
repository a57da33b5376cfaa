/* The part of Android's libdl.so that crossnn uses. See libc.h. */
#ifndef CROSSNN_BIONIC_LIBDL_H
#define CROSSNN_BIONIC_LIBDL_H

#define RTLD_LOCAL 0
#ifdef __LP64__
#define RTLD_NOW 2
#else
#define RTLD_NOW 0 /* In 32-bit bionic, 2 means RTLD_GLOBAL. */
#endif

extern void *dlopen(const char *path, int flags);
extern void *dlsym(void *library, const char *name);
extern int dlclose(void *library);
extern char *dlerror(void);

#endif
