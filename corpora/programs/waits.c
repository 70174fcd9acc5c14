/* Threads that wait in the C library in the ways that a JVM's do. Prints a byte once they do, and ends with its input. */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER, taken = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static sem_t empty, started;

static void stay(void) { pause(); }
static int compare(const void *a, const void *b) { return pause(); }

static void on_condition(void) { pthread_mutex_lock(&guard); pthread_cond_wait(&never, &guard); }
static void on_mutex(void) { pthread_mutex_lock(&taken); }
static void on_semaphore(void) { sem_wait(&empty); }
static void asleep(void) { sleep(1000); }
static void polling(void) { poll(NULL, 0, -1); }
static void sorting(void) { int numbers[9] = {0}; qsort(numbers, 9, sizeof(int), compare); }
static void exiting(void) { atexit(stay); exit(0); }

static void *run(void *task) {
    sem_post(&started);
    ((void (*)(void))task)();
    return NULL;
}

int main(void) {
    void (*tasks[])(void) = {on_condition, on_mutex, on_semaphore, asleep, polling, sorting, exiting};
    pthread_t thread;
    char byte = 0;
    sem_init(&empty, 0, 0);
    sem_init(&started, 0, 0);
    pthread_mutex_lock(&taken);
    for (int i = 0; i < sizeof tasks / sizeof *tasks; i++) {
        pthread_create(&thread, NULL, run, tasks[i]);
        sem_wait(&started);
    }
    usleep(300000);
    write(1, &byte, 1);
    read(0, &byte, 1);
    _exit(0);
}
