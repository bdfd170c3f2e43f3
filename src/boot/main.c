/* cordon-boot is all that a microVM's initramfs runs. It loads the modules beside it, names the disks, makes the host's
 * /usr the root and becomes cordon-guest from there. */

#include <errno.h>
#include <fcntl.h>
#include <linux/blkpg.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "machine/plan.h"

#define NEW_ROOT "/root"

typedef struct Text {
    char text[96];
} Text;

PRINTF(1, 2) static Text text_format(const char *format, ...) {
    va_list arguments;
    Text text;

    va_start(arguments, format);
    vsnprintf(text.text, sizeof(text.text), format, arguments);
    va_end(arguments);
    return text;
}

/* The keeper reports the console's last line. */
static long must(long result, const char *action) {
    if (result < 0) {
        dprintf(STDERR_FILENO, "cordon-boot cannot %s: %s\n", action, strerror(errno));
        usleep(100000);
        (void) reboot(RB_AUTOBOOT);
        _exit(EXIT_FAILURE);
    }
    return result;
}

static void load_modules(void) {
    for (int number = 1, fd; (fd = open(text_format("/%d", number).text, O_RDONLY | O_CLOEXEC)) >= 0; number++) {
        must(syscall(SYS_finit_module, fd, "", 0), "load a module");
        close(fd);
        (void) unlink(text_format("/%d", number).text);
    }
}

static void add_slots(const char *disk) {
    int fd = (int) must(open(text_format("/dev/%s", disk).text, O_RDONLY | O_CLOEXEC), "open the shelf");
    uint64_t size = (uint64_t) must(lseek(fd, 0, SEEK_END), "measure the shelf");

    for (unsigned slot = 0; slot < size / SLOT_SIZE; slot++) {
        struct blkpg_partition part = {(long long) (slot * SLOT_SIZE), SLOT_SIZE, (int) slot + 1};

        must(ioctl(fd, BLKPG, &(struct blkpg_ioctl_arg){BLKPG_ADD_PARTITION, 0, sizeof(part), &part}),
             "divide the shelf");
        must(symlink(text_format("%s%d", disk, part.pno).text, text_format(DISK_PREFIX DISK_SHELF "-%u", slot).text),
             "name a slot");
    }
    close(fd);
}

static void name_disks(void) {
    for (char disk[] = "vda"; disk[2] <= 'z'; disk[2]++) {
        char serial[32] = "";

        int fd = open(text_format("/sys/block/%s/serial", disk).text, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return;
        must(read(fd, serial, sizeof(serial) - 1), "identify a disk");
        close(fd);
        if (streq(serial, DISK_SHELF))
            add_slots(disk);
        else
            must(symlink(disk, text_format(DISK_PREFIX "%s", serial).text), "name a disk");
    }
}

static void mount_new(const char *source, const char *type, const char *target, unsigned long flags) {
    (void) mkdir(target, 0755);
    must(mount(source, target, type, flags, NULL), text_format("mount %s", type).text);
}

int main(void) {
    if (getpid() != 1 || access("/init", F_OK) < 0) {
        fputs("cordon-boot runs only as PID 1 of a microVM.\n", stderr);
        return EXIT_FAILURE;
    }

    mount_new("dev", "devtmpfs", "/dev", MS_NOSUID);
    mount_new("sys", "sysfs", "/sys", MS_NOSUID | MS_NODEV | MS_NOEXEC);
    load_modules();
    name_disks();
    mount_new(text_format(DISK_PREFIX DISK_SHELF "-%d", SLOT_SYSTEM).text, "erofs", NEW_ROOT, MS_RDONLY | MS_NOSUID);

    mount_new("proc", "proc", NEW_ROOT "/proc", MS_NOSUID | MS_NODEV | MS_NOEXEC);
    must(mount("/dev", NEW_ROOT "/dev", NULL, MS_MOVE, NULL), "move /dev");
    must(mount("/sys", NEW_ROOT "/sys", NULL, MS_MOVE, NULL), "move /sys");
    must(chdir(NEW_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ? -1 : chdir("/"),
         "enter the root");
    must(execve(CORDON_LIBEXEC_DIR "/cordon-guest", (char *[]){(char *) "cordon-guest", NULL}, (char *[]){NULL}),
         "run " CORDON_LIBEXEC_DIR "/cordon-guest");
    return EXIT_FAILURE;
}
