/* The native half of Deaths.java. */
#include <jni.h>
#include <stdlib.h>

__attribute__((noinline)) static int dig(int depth) {
    volatile char room[512];
    room[0] = (char)depth;
    return depth < 0 ? 0 : dig(depth + 1) + room[0];
}

JNIEXPORT jint JNICALL Java_Deaths_descend(JNIEnv *env, jclass class, jint depth) { return dig(depth); }

JNIEXPORT void JNICALL Java_Deaths_freeTwice(JNIEnv *env, jclass class) {
    void *volatile block = malloc(40);
    free(block);
    free(block);
}

JNIEXPORT jint JNICALL Java_Deaths_peek(JNIEnv *env, jclass class, jobject buffer, jint offset) {
    return ((volatile char *)(*env)->GetDirectBufferAddress(env, buffer))[offset];
}
