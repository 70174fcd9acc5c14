/* A program that is not `java`, and runs Hello in a JVM of its own. Arguments: libjvm.so, then the JVM's options. */
#include <dlfcn.h>
#include <jni.h>

int main(int count, char **arguments) {
    JavaVMOption options[] = {{arguments[2], NULL}, {"-Xmx64m", NULL}};
    JavaVMInitArgs setup = {JNI_VERSION_1_6, 2, options, JNI_FALSE};
    jint (*create)(JavaVM **, JNIEnv **, void *) = dlsym(dlopen(arguments[1], RTLD_NOW), "JNI_CreateJavaVM");
    JavaVM *vm;
    JNIEnv *env;
    if (count != 3 || create(&vm, &env, &setup) != JNI_OK) {
        return 1;
    }
    jclass hello = (*env)->FindClass(env, "Hello");
    (*env)->CallStaticVoidMethod(env, hello, (*env)->GetStaticMethodID(env, hello, "main", "([Ljava/lang/String;)V"), NULL);
    return 0;
}
