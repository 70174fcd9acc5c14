/* The native half of Holders.java. */
#include <jni.h>

JNIEXPORT void JNICALL Java_Holders_nest(JNIEnv *env, jclass class, jclass token) {
    for (int depth = 0; depth < 3; depth++) {
        (*env)->AllocObject(env, token);
        (*env)->PushLocalFrame(env, 4);
    }
    (*env)->CallStaticVoidMethod(env, class, (*env)->GetStaticMethodID(env, class, "rest", "()V"));
}
