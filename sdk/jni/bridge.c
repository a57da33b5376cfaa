/* The native methods of packaging/android/Model.java.j2, whose class MODEL_CLASS names.
 * A session lives in a direct buffer of Java's, so that no input or output buffer can outlive its memory. */
#include <jni.h>
#include <string.h>

#include "crossnn.h"

#define POINTER(type, handle) ((type *)(intptr_t)(handle))
#define UNUSED __attribute__((unused))

static int failed(JNIEnv *env, crossnn_status status) {
    if (status == CROSSNN_OK) return 0;
    (*env)->ThrowNew(env, (*env)->FindClass(env, "java/lang/IllegalStateException"), crossnn_status_string(status));
    return 1;
}

/* Java decodes it: NewStringUTF takes a dialect of UTF-8, and may abort on the real one. */
static jbyteArray bytes_of(JNIEnv *env, const char *text) {
    const jsize length = (jsize)strlen(text);
    const jbyteArray bytes = (*env)->NewByteArray(env, length);
    if (bytes) (*env)->SetByteArrayRegion(env, bytes, 0, length, (const jbyte *)text);
    return bytes;
}

/* The library stays loaded, as those of System.loadLibrary do. */
static jlong load(JNIEnv *env, UNUSED jclass self, jstring file) {
    const char *path = (*env)->GetStringUTFChars(env, file, NULL);
    if (!path) return 0;
    crossnn_library *library;
    const crossnn_model *model;
    const crossnn_status status = crossnn_load(path, &library, &model);
    (*env)->ReleaseStringUTFChars(env, file, path);
    return failed(env, status) ? 0 : (intptr_t)model;
}

static jlong memory_bytes(UNUSED JNIEnv *env, UNUSED jclass self, jlong model, jint threads) {
    return (jlong)crossnn_memory_bytes(POINTER(crossnn_model, model), threads);
}

/* `cache` is a direct buffer that holds a C string, or null. */
static jlong create(JNIEnv *env, UNUSED jclass self, jlong model, jint threads, jobject memory, jobject cache) {
    const crossnn_options options = {
        .threads = threads,
        .memory = (*env)->GetDirectBufferAddress(env, memory),
        .memory_bytes = (size_t)(*env)->GetDirectBufferCapacity(env, memory),
        .opencl_cache = cache ? (*env)->GetDirectBufferAddress(env, cache) : NULL,
    };
    crossnn_session *session;
    return failed(env, crossnn_create(POINTER(crossnn_model, model), &options, &session)) ? 0 : (intptr_t)session;
}

static const crossnn_tensor *tensor_of(jlong model, jboolean is_output, jint index) {
    return (is_output ? crossnn_output_tensor : crossnn_input_tensor)(POINTER(crossnn_model, model), (size_t)index);
}

/* Null past the last tensor. */
static jbyteArray name(JNIEnv *env, UNUSED jclass self, jlong model, jboolean is_output, jint index) {
    const crossnn_tensor *tensor = tensor_of(model, is_output, index);
    return tensor ? bytes_of(env, tensor->name) : NULL;
}

/* The offset in `memory`, the bytes, the type, the scale's bits, the zero point, and then the shape. */
static jintArray describe(JNIEnv *env, UNUSED jclass self, jlong model, jboolean is_output, jint index, jlong handle,
                          jobject memory) {
    const crossnn_tensor *tensor = tensor_of(model, is_output, index);
    crossnn_session *session = POINTER(crossnn_session, handle);
    const char *data = is_output ? crossnn_output(session, (size_t)index) : crossnn_input(session, (size_t)index);
    const char *start = (*env)->GetDirectBufferAddress(env, memory);
    jint head[] = {(jint)(data - start), (jint)tensor->bytes, tensor->type, 0, 0};
    if (tensor->scale_count == 1) {
        memcpy(&head[3], tensor->scales, sizeof(float));
        head[4] = tensor->zero_points[0];
    }
    const jsize count = sizeof head / sizeof *head;
    const jintArray facts = (*env)->NewIntArray(env, count + (jsize)tensor->rank);
    if (!facts) return NULL;
    (*env)->SetIntArrayRegion(env, facts, 0, count, head);
    for (jsize axis = 0; axis < (jsize)tensor->rank; axis++)
        (*env)->SetIntArrayRegion(env, facts, count + axis, 1, &(jint){(jint)tensor->shape[axis]});
    return facts;
}

static jbyteArray variant(JNIEnv *env, UNUSED jclass self, jlong session) {
    return bytes_of(env, crossnn_variant_name(POINTER(crossnn_session, session)));
}

static void run(JNIEnv *env, UNUSED jclass self, jlong session) {
    failed(env, crossnn_run(POINTER(crossnn_session, session)));
}

static void reset(JNIEnv *env, UNUSED jclass self, jlong session) {
    failed(env, crossnn_reset(POINTER(crossnn_session, session)));
}

static void destroy(UNUSED JNIEnv *env, UNUSED jclass self, jlong session) {
    crossnn_destroy(POINTER(crossnn_session, session));
}

JNIEXPORT jint JNI_OnLoad(JavaVM *machine, UNUSED void *reserved) {
    static const JNINativeMethod methods[] = {
        {"nativeLoad", "(Ljava/lang/String;)J", (void *)load},
        {"nativeMemoryBytes", "(JI)J", (void *)memory_bytes},
        {"nativeCreate", "(JILjava/nio/ByteBuffer;Ljava/nio/ByteBuffer;)J", (void *)create},
        {"nativeName", "(JZI)[B", (void *)name},
        {"nativeDescribe", "(JZIJLjava/nio/ByteBuffer;)[I", (void *)describe},
        {"nativeVariant", "(J)[B", (void *)variant},
        {"nativeRun", "(J)V", (void *)run},
        {"nativeReset", "(J)V", (void *)reset},
        {"nativeDestroy", "(J)V", (void *)destroy},
    };
    JNIEnv *env;
    if ((*machine)->GetEnv(machine, (void **)&env, JNI_VERSION_1_6) != JNI_OK) return JNI_ERR;
    const jclass model = (*env)->FindClass(env, MODEL_CLASS);
    if (!model || (*env)->RegisterNatives(env, model, methods, sizeof methods / sizeof *methods)) return JNI_ERR;
    return JNI_VERSION_1_6;
}
