#include "setup/qemu.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/strv.h"
#include "machine/plan.h"
#include "policy/attachment.h"
#include "policy/tier.h"
#include "unit/layout.h"
#include "wire/addresses.h"

#define PROCESSORS_MAX 255

/* Any reset ends QEMU. The rest saves time: tests that the host has passed, and hardware that is not there. */
#define KERNEL_OPTIONS \
    "console=ttyS0 quiet panic=-1 reboot=t cryptomgr.notests no_timer_check tsc=reliable pci=off edd=off i8042.nokbd " \
    "i8042.noaux audit=0 lsm= rcupdate.rcu_expedited=1"

/* Adds words, which spaces separate. */
PRINTF(2, 3) static void add(Buffer *line, const char *format, ...) {
    va_list arguments;

    buffer_append_string(line, " ");
    va_start(arguments, format);
    buffer_vprintf(line, format, arguments);
    va_end(arguments);
}

/* Past the host's page cache, so that its I/O limits and counters see each request. */
static void add_disk(Buffer *line, const char *name, const char *options) {
    add(line, "-blockdev host_device,node-name=%s,filename=" DISK_PREFIX "%s,cache.direct=on,locking=off,%s", name,
        name, options);
    add(line, "-device virtio-blk-device,drive=%s,serial=%s,logical_block_size=4096,physical_block_size=4096", name,
        name);
    buffer_append_string(line, ",werror=report,rerror=report");
}

static void add_disks(Buffer *line, const Message *spec) {
    unsigned count = 0;
    Attachment volume;

    add(line, "-blockdev nbd,node-name=" DISK_SHELF ",server.type=fd,server.str=%d,read-only=on", QEMU_FD_SHELF);
    add(line, "-device virtio-blk-device,drive=" DISK_SHELF ",serial=" DISK_SHELF);
    add_disk(line, DISK_SCRATCH, "cache.no-flush=on");
    FIELD_FOREACH (value, spec)
        if (value.field == FIELD_VOLUME && attachment_parse_volume(value.data, &volume, &(Error){0}) >= 0)
            add_disk(line, name_format(DISK_VOLUME "%u", count++).text,
                     volume.read_only ? "read-only=on" : "read-only=off");
}

/* MemoryMax= is a limit and may be more than the host has, but the kernel refuses a mapping of that size. */
static uint64_t guest_memory(const Limits *limits) {
    return MIN(microvm_memory(limits), (uint64_t) sysconf(_SC_PHYS_PAGES) * (uint64_t) getpagesize() / 8 * 7);
}

int qemu_arguments(const Message *spec, char ***ret) {
    AUTO(buffer_done) Buffer line = {0};
    Limits limits = limits_from_message(spec);
    uint64_t processors = MIN(limits_cpu_count(&limits), (uint64_t) MIN(sysconf(_SC_NPROCESSORS_ONLN), PROCESSORS_MAX));

    add(&line, MICROVM_PROGRAM " -nodefaults -no-user-config -display none -no-reboot");
    add(&line, "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
    /* The kernel would wait for a missing clock. The guest has no virtualisation of its own, and its memory stays out
     * of core dumps and is not merged with another's. */
    add(&line, "-machine microvm,acpi=on,rtc=on,dump-guest-core=off,mem-merge=off -accel kvm -cpu "
               "host,vmx=off,svm=off,pmu=off");
    add(&line, "-smp %" PRIu64 " -m %" PRIu64, processors, guest_memory(&limits) / MIB);
    add(&line, "-global virtio-mmio.force-legacy=false -device virtio-balloon-device,free-page-reporting=on");
    add_disks(&line, spec);

    add(&line, "-chardev socket,id=console,fd=%d -serial chardev:console", QEMU_FD_CONSOLE);
    add(&line, "-device virtio-serial-device,max_ports=%d", PORT_CALLS + 1);
    add(&line, "-chardev socket,id=init,fd=%d -device virtserialport,chardev=init,nr=%d", QEMU_FD_INIT, PORT_INIT);
    add(&line, "-chardev socket,id=calls,fd=%d -device virtserialport,chardev=calls,nr=%d", QEMU_FD_CALLS, PORT_CALLS);

    add(&line,
        "-netdev user,id=net,ipv4=on,net=" MACHINE_IPV4_NETWORK ",host=" MACHINE_IPV4_ROUTER ",dns=" TASK_RESOLVER
        ",dhcpstart=" TASK_IPV4 ",ipv6=on,ipv6-net=" MACHINE_IPV6_NETWORK ",ipv6-host=" MACHINE_IPV6_ROUTER
        ",hostfwd=tcp:127.0.0.1:%d-" TASK_IPV4 ":%d -device virtio-net-device,netdev=net",
        MACHINE_VISIT_PORT, GATE_PORT);
    add(&line, "-kernel " QEMU_KERNEL " -initrd " QEMU_INITRAMFS " -append");
    return line.failed ? -ENOMEM : strv_append_words(ret, buffer_data(&line)) ?: strv_append(ret, KERNEL_OPTIONS);
}
