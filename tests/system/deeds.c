/* deeds NAME [N]: does one thing that the watcher must see. It is linked statically, so that it starts quickly. */

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SELF "/proc/self/exe"

static int double_fork(void) {
    int done[2];

    if (pipe(done) < 0)
        return 1;
    if (fork() == 0) {
        if (setsid() >= 0 && fork() == 0)
            execl(SELF, "orphan", "exit", "5", NULL);
        _exit(0);
    }
    close(done[1]);
    return (int) read(done[0], done, 1);
}

static int run_from_memory(void) {
    int file = memfd_create("hidden", 0);

    sendfile(file, open(SELF, O_RDONLY), NULL, 1 << 30);
    return execveat(file, "", (char *[]){(char[]){"ghost"}, (char[]){"exit"}, NULL}, NULL, AT_EMPTY_PATH);
}

static void *replace_process(void *unused) {
    execl(SELF, "threaded", "exit", "6", NULL);
    return NULL;
}

static void *end_process(void *unused) {
    exit(7);
}

static int in_thread(void *(*function)(void *) ) {
    pthread_t thread;

    return pthread_create(&thread, NULL, function, NULL) ?: pause();
}

static int spawn(long count) {
    for (long i = 0; i < count; i++) {
        char number[24];

        snprintf(number, sizeof(number), "%ld", i);
        if (fork() == 0)
            _exit(execl(SELF, "short", "exit", "0", number, NULL));
        wait(NULL);
    }
    return 0;
}

static int make_files(long count) {
    for (long i = 0; i < count; i++) {
        char name[24];

        snprintf(name, sizeof(name), "f%ld", i);
        int fd = open(name, O_WRONLY | O_CREAT | O_EXCL, 0644);
        if (write(fd, "x", 1) < 0 || close(fd) < 0)
            return 1;
    }
    return 0;
}

/* Each is a record, and costs the disk nothing. */
static int rename_often(long count) {
    close(creat("0", 0644));
    for (long i = 0; i < count; i++)
        if (rename(i % 2 ? "1" : "0", i % 2 ? "0" : "1") < 0)
            return 1;
    return 0;
}

static int write_in_other_ways(void) {
    char *mapped = mmap(NULL, 1, PROT_READ, MAP_SHARED, open("mapped", O_RDWR), 0);

    if (mapped == MAP_FAILED || mprotect(mapped, 1, PROT_WRITE) < 0)
        return 1;
    *mapped = '!';
    return open("unwritten", O_RDWR) < 0 || truncate("cut", 0) < 0 || ftruncate(open("cut-open", O_RDWR), 0) < 0 ||
           fallocate(open("grown", O_RDWR), 0, 0, 4096) < 0 ||
           sendfile(open("sent", O_RDWR), open(SELF, O_RDONLY), NULL, 1) < 0 ||
           renameat2(AT_FDCWD, "left", AT_FDCWD, "right", RENAME_EXCHANGE) < 0;
}

static int call_bpf(long count) {
    while (count-- > 0)
        syscall(SYS_bpf, 0, NULL, 0);
    return 0;
}

int main(int argc, char **argv) {
    long number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;

#define DEED(name, action) \
    if (argc > 1 && strcmp(argv[1], name) == 0) \
    return action

    DEED("exit", (int) number);
    DEED("double-fork", double_fork());
    DEED("memfd", run_from_memory());
    DEED("thread-exec", in_thread(replace_process));
    DEED("thread-exit", in_thread(end_process));
    DEED("spawn", spawn(number));
    DEED("files", make_files(number));
    DEED("renames", rename_often(number));
    DEED("other-writes", write_in_other_ways());
    DEED("bpf", call_bpf(number));
    return 2;
}
