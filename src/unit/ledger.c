#include "unit/ledger.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "unit/layout.h"

static const struct {
    const char *name, *phrase;
} results[RESULT_COUNT] = {
#define X(result, name, phrase) {name, phrase},
    TASK_RESULTS(X)
#undef X
};

const char *task_state_name(TaskState state) {
    static const char *const names[TASK_STATE_COUNT] = {"starting", "running", "frozen", "ended"};

    return names[state];
}

const char *task_result_name(TaskResult result) {
    return results[result].name;
}

const char *task_result_phrase(TaskResult result) {
    return results[result].phrase;
}

int ledger_write(int fd, const Ledger *ledger) {
    Ledger copy = *ledger;

    copy.version = LEDGER_VERSION;
    return pwrite(fd, &copy, sizeof(copy), 0) < 0 ? -errno : 0;
}

Ledger ledger_read(const char *id) {
    Ledger ledger = {0};

    AUTO_CLOSE int fd = open(layout_runtime(id, RUNTIME_LEDGER).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 || pread(fd, &ledger, sizeof(ledger), 0) < 0 || ledger.state >= TASK_STATE_COUNT ||
        ledger.result >= RESULT_COUNT)
        return (Ledger){0};
    ledger.cause[sizeof(ledger.cause) - 1] = 0;
    return ledger;
}
