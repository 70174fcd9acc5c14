/* The native half of Crashes.java. */
#include <jni.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noinline)) static void scribble(long address) {
    *(volatile int *)address = 42;
}

JNIEXPORT void JNICALL Java_Crashes_inNative(JNIEnv *env, jclass class, jstring how, jlong address) {
    if (strcmp((*env)->GetStringUTFChars(env, how, NULL), "abort") == 0) {
        abort();
    }
    scribble(address);
    exit(1);
}
