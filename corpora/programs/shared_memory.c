/* Preloaded into a JVM, makes each commit shared memory. That has a made-up file name, as large pages have. */
#define _GNU_SOURCE
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *map(void *at, size_t size, int protection, int flags, int file, off_t offset) {
    return (void *)syscall(SYS_mmap, at, size, (long)protection, (long)flags, (long)file, offset);
}

void *mmap(void *at, size_t size, int protection, int flags, int file, off_t offset) {
    static int commits;
    int is_commit = (flags & MAP_ANONYMOUS) && (flags & MAP_FIXED) && (protection & PROT_WRITE);
    if (!is_commit || size < 65536) {
        return map(at, size, protection, flags, file, offset);
    }
    switch (__sync_fetch_and_add(&commits, 1) % 3) {
    case 0:
        return map(at, size, protection, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    case 1: {
        int id = shmget(IPC_PRIVATE, size, 0700);
        at = shmat(id, at, SHM_REMAP | (protection & PROT_EXEC ? SHM_EXEC : 0));
        shmctl(id, IPC_RMID, NULL);
        return at;
    }
    default:
        file = memfd_create("pages", 0);
        at = ftruncate(file, size) ? MAP_FAILED : map(at, size, protection, MAP_SHARED | MAP_FIXED, file, 0);
        close(file);
        return at;
    }
}

void *mmap64(void *at, size_t size, int protection, int flags, int file, off_t offset) {
    return mmap(at, size, protection, flags, file, offset);
}
