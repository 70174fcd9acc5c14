/* Preloaded into hsinspect, makes the working folder a full NFS volume: writes succeed, and closing fails.
 * The error is another if the process whose status file is $WATCHED is paused meanwhile. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int close(int file) {
    char link[64], path[4096] = "", folder[4096], status[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    int is_here = readlink(link, path, sizeof path - 1) > 0 && strstr(path, getcwd(folder, sizeof folder));
    int result = syscall(SYS_close, file);
    if (!is_here) {
        return result;
    }
    FILE *watched = fopen(getenv("WATCHED"), "r");
    fread(status, 1, sizeof status - 1, watched);
    fclose(watched);
    errno = strstr(status, "TracerPid:\t0\n") ? ENOSPC : EBUSY;
    return -1;
}
