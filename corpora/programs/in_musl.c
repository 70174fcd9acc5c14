/* Another native half of Crashes.java, linked with musl's own qsort, which has no unwind table. */
#include <jni.h>
#include <stdlib.h>

static long target;

static int compare(const void *a, const void *b) {
    return *(volatile int *)target;
}

JNIEXPORT void JNICALL Java_Crashes_inNative(JNIEnv *env, jclass class, jstring how, jlong address) {
    /* An array of a varying size makes the frame depend on rbp, which musl uses for other things. */
    int numbers[address];
    target = address;
    qsort(numbers, address, sizeof(int), compare);
}
