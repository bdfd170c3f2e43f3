#include "daemon/slurm-text.h"

#include "base/text.h"

/* Moves past it. */
static bool read_number(const char **text, uint32_t *ret) {
    size_t length = strspn(*text, DIGITS);
    if (length == 0 || length > 9)
        return false;

    *ret = (uint32_t) strtoul(*text, NULL, 10);
    *text += length;
    return true;
}

int slurm_parse_cgroup(const char *text, SlurmJob *ret) {
    /* A cgroup's name holds no line break. */
    const char *line = startswith(text, "0::") ? text : strstr(text, "\n0::");
    const char *path = line ? strstr(line, "::") + 2 : "", *scope = startswith(path, SLURM_PARENT);
    uint32_t id;

    size_t length = scope ? strcspn(scope, "/\n") : 0;
    if (length < strlen(SLURM_SCOPE))
        return 0;
    const char *name = scope + length - strlen(SLURM_SCOPE);
    if (!startswith(name, SLURM_SCOPE) || (name > scope && name[-1] != '_'))
        return 0;

    const char *rest = startswith(scope + length, "/job_");
    if (!rest || !read_number(&rest, &id) || id == 0 || !strchr("/\n", *rest) ||
        (size_t) (rest - path) >= sizeof(Name) - 64)
        return -EBADMSG;
    *ret = (SlurmJob){id, name_format("%.*s", (int) (rest - path), path)};
    return 1;
}

int slurm_parse_cpus(const char *text, uint8_t mask[CPU_MASK_SIZE]) {
    uint32_t first, last, highest = 0;

    memset(mask, 0, CPU_MASK_SIZE);
    do {
        if (!read_number(&text, &first))
            return -EBADMSG;
        last = first;
        if (*text == '-' && (text++, !read_number(&text, &last)))
            return -EBADMSG;
        if (last < first || last >= 8 * CPU_MASK_SIZE)
            return -ERANGE;
        for (uint32_t cpu = first; cpu <= last; cpu++)
            mask[cpu / 8] |= (uint8_t) (1U << cpu % 8);
        highest = MAX(highest, last);
    } while (*text == ',' && text++);
    return isempty(text) || streq(text, "\n") ? (int) (highest / 8 + 1) : -EBADMSG;
}
