/* Runs a command and writes "WALL CPU PEAK_KIB STATUS" to the file in argv[1].
 * A child starts with its parent's peak memory, so the parent that measures has to be this small. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **words) {
    if (count < 3) return 2;
    double began = now();
    pid_t child = vfork();
    if (child == 0) {
        execvp(words[2], words + 2);
        _exit(127);
    }
    int status;
    struct rusage used;
    wait4(child, &status, 0, &used);
    double wall = now() - began;
    double cpu = used.ru_utime.tv_sec + used.ru_stime.tv_sec + (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
    FILE *out = fopen(words[1], "w");
    return !out || fprintf(out, "%f %f %ld %d\n", wall, cpu, used.ru_maxrss, status) < 0;
}
