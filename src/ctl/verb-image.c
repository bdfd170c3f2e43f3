/* The image verbs. */

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "client/client.h"
#include "client/output.h"
#include "client/remote.h"
#include "ctl/verbs.h"
#include "policy/name.h"

#define LOOK_INTERVAL_USEC (300 * USEC_PER_MSEC)
/* Without a terminal, progress is a line for each layer, and one this often within a layer. */
#define LINE_INTERVAL_USEC (10 * USEC_PER_SEC)

typedef struct Source {
    char text[PATH_MAX + 256];
    int fd; /* of a file, which is opened here as the caller sees it */
} Source;

typedef struct Progress {
    const char *name;
    json_int_t layer;
    uint64_t shown;
} Progress;

static void source_done(Source *source) {
    fd_close(source->fd);
}

/* [TRANSPORT:]PATH[:TAG], as skopeo and umoci write it. What kind of file it is, is told from its contents. */
static int source_open(const char *text, json_t *options, Source *source, Error *error) {
    static const char *const transports[] = {"oci:", "oci-archive:", "docker-archive:", "dir:"};
    struct stat status;

    snprintf(source->text, sizeof(source->text), "%s", streq(text, "-") ? "stdin" : text);
    if (startswith(text, "docker://"))
        return 0;
    if (streq(text, "-"))
        return (source->fd = dup(STDIN_FILENO)) < 0 ? error_errno(error, errno, "cannot read stdin") : 0;

    for (size_t i = 0; i < ELEMENTSOF(transports) && access(text, F_OK) < 0; i++)
        text = startswith(text, transports[i]) ?: text;
    AUTO_FREE char *path = strdup(text);
    if (!path)
        return error_oom(error);
    for (char *colon; access(path, F_OK) < 0 && errno == ENOENT && (colon = strrchr(path, ':'));)
        *colon = 0;

    source->fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (source->fd < 0 || fstat(source->fd, &status) < 0)
        return error_errno(error, errno, "cannot read %s%s", text,
                           errno == ENOENT ? " (an image in a registry is written docker://NAME)" : "");
    if (text[strlen(path)] && json_object_set_new(options, "Tag", json_string(text + strlen(path) + 1)) < 0)
        return error_oom(error);
    if (S_ISDIR(status.st_mode) && remote_is_chosen())
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "a directory cannot be imported with -H; pipe \"tar -C %.200s -c .\" to the source \"-\"",
                         path);
    if (!realpath(path, source->text) && S_ISDIR(status.st_mode))
        return error_errno(error, errno, "cannot find %s", path);
    if (S_ISDIR(status.st_mode))
        source->fd = fd_close(source->fd);
    return 0;
}

static void show_progress(sd_bus *bus, Progress *progress) {
    uint64_t now = now_usec(CLOCK_MONOTONIC);
    json_auto_t *reply = NULL;
    json_int_t layer, layers, bytes;
    const char *name;
    char stage[64] = "reading";

    if (manager_call(bus, &(Call){.member = "ListImports"}, &reply, &(Error){0}) < 0)
        return;
    for (size_t i = 0; i < json_array_size(json_array_get(reply, 0)); i++) {
        if (json_unpack(json_array_get(json_array_get(reply, 0), i), "[sIII]", &name, &layer, &layers, &bytes) < 0 ||
            !streq(name, progress->name) ||
            !(isatty(STDERR_FILENO) || layer != progress->layer || now > progress->shown + LINE_INTERVAL_USEC))
            continue;

        if (layer > 0)
            snprintf(stage, sizeof(stage), "layer %lld of %lld", layer, layers);
        fprintf(stderr, isatty(STDERR_FILENO) ? "%s: %s, %s\033[K\r" : "%s: %s, %s\n", name, stage,
                quantity_format_rounded(QUANTITY_SIZE, (uint64_t) bytes).text);
        *progress = (Progress){progress->name, layer, now};
    }
}

static int keep_reply(sd_bus_message *reply, void *userdata, sd_bus_error *unused) {
    *(sd_bus_message **) userdata = sd_bus_message_ref(reply);
    return 0;
}

/* cordond gives the import up if we leave the bus, so Ctrl-C needs no handler. */
static int make_image(const Arguments *arguments, const Call *call, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    AUTO(sd_bus_message_unrefp) sd_bus_message *answer = NULL;
    Progress progress = {call->text, -1};
    json_auto_t *reply = NULL;
    int r;

    if ((r = name_check("image name", call->text, error)) < 0 ||
        (r = argument_check_text("the source", call->second_text, error)) < 0 ||
        (r = client_connect(&bus, error)) < 0 || (r = manager_call_async(bus, call, keep_reply, &answer, error)) < 0)
        return r;

    while (!answer && r >= 0)
        if ((r = sd_bus_process(bus, NULL)) == 0 && (r = sd_bus_wait(bus, LOOK_INTERVAL_USEC)) == 0)
            show_progress(bus, &progress);
    if (progress.shown > 0 && isatty(STDERR_FILENO))
        fputs("\033[K", stderr);
    r = answer ? client_read_reply(answer, &reply, error) : error_errno(error, r, "lost the system bus");
    if (r < 0)
        return r;

    json_auto_t *image = json_pack("{s:s,s:O}", "id", call->text, "digest", json_array_get(reply, 0));
    if (json_object_update(image, json_array_get(reply, 1)) < 0)
        return error_oom(error);
    if (arguments->json)
        print_json(image);
    else
        print_line("%s", member_text(image, "digest"));
    return 0;
}

int verb_image_import(const Arguments *arguments, Error *error) {
    AUTO(source_done) Source source = {.fd = -1};
    int r;

    if ((r = argument_check_text("the source", arguments->operands[1], error)) < 0 ||
        (r = source_open(arguments->operands[1], arguments->command_options, &source, error)) < 0)
        return r;
    return make_image(arguments,
                      &(Call){.member = source.fd < 0 ? "ImportImage" : "ImportImageFd",
                              .text = arguments->operands[0],
                              .second_text = source.text,
                              .fd = source.fd < 0 ? NULL : &source.fd,
                              .options = arguments->command_options},
                      error);
}

int verb_image_commit(const Arguments *arguments, Error *error) {
    Call call = {.member = "CommitImage",
                 .text = arguments->operands[1],
                 .second_text = arguments->operands[0],
                 .options = arguments->command_options};

    return make_image(arguments, &call, error);
}

int verb_image_remove(const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;

    int r = client_connect(&bus, error);
    for (char **name = arguments->operands; *name && r >= 0; name++)
        if ((r = name_check("image name", *name, error)) >= 0)
            r = manager_call(bus, &(Call){.member = "RemoveImage", .text = *name}, NULL, error);
    return r;
}

int verb_image_prune(const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    Call call = {.member = "PruneImages", .options = arguments->command_options};
    json_auto_t *reply = NULL;

    int r = client_connect(&bus, error) ?: manager_call(bus, &call, &reply, error);
    if (r < 0)
        return r;

    json_auto_t *outcome =
        json_pack("{s:O,s:O}", "removed", json_array_get(reply, 0), "freed", json_array_get(reply, 1));
    uint64_t removed = member_number(outcome, "removed");
    if (arguments->json)
        print_json(outcome);
    else
        print_line("Removed %" PRIu64 " image%s, and freed %s.", removed, removed == 1 ? "" : "s",
                   quantity_format_rounded(QUANTITY_SIZE, member_number(outcome, "freed")).text);
    return 0;
}

static json_t *row_of(const json_t *image) {
    const char *digest = member_text(image, "digest");
    char shown[32];

    snprintf(shown, sizeof(shown), "%.19s", isempty(digest) ? "(damaged)" : digest);
    return json_pack("[sssssss]", member_text(image, "id"), shown,
                     quantity_format(QUANTITY_COUNT, member_number(image, "layers")).text,
                     quantity_format_rounded(QUANTITY_SIZE, member_number(image, "size")).text,
                     quantity_format(QUANTITY_COUNT, json_array_size(json_object_get(image, "tasks"))).text,
                     timestamp_format(member_number(image, "created_usec")).text, member_text(image, "source"));
}

int verb_image_list(const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    json_auto_t *reply = NULL;
    json_auto_t *rows = json_pack("[[sssssss]]", "NAME", "DIGEST", "LAYERS", "SIZE", "TASKS", "CREATED", "SOURCE");

    int r = client_connect(&bus, error)
                ?: manager_call(bus, &(Call){.member = "ListImages", .repeatable = true}, &reply, error);
    if (r < 0)
        return r;

    const json_t *entries = json_array_get(reply, 0), *store = json_array_get(reply, 1);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_auto_t *image = json_pack("{s:O}", "id", json_array_get(json_array_get(entries, i), 0));

        if (json_object_update(image, json_array_get(json_array_get(entries, i), 1)) < 0 ||
            json_array_append_new(rows, row_of(image)) < 0)
            return error_oom(error);
        if (arguments->json)
            print_json(image);
    }
    if (arguments->json)
        return 0;
    print_table(rows);
    putchar('\n');
    print_line("With shared layers counted once, they take %s of %s.",
               quantity_format_rounded(QUANTITY_SIZE, member_number(store, "size")).text,
               quantity_format(QUANTITY_SIZE, member_number(store, "size_max")).text);
    return 0;
}
