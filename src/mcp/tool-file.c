/* The tools for files. Contents cross the bus as base64, so that no byte is changed on the way. */

#include <inttypes.h>
#include <limits.h>

#include "base/base64.h"
#include "base/text.h"
#include "mcp/edit.h"
#include "mcp/tool.h"
#include "trail/json.h"

#define CHUNK_SIZE MIB
/* How far a read looks for its first line. */
#define SEARCH_MAX (64 * MIB)
#define IMAGE_SIZE_MAX (3 * MIB)

static const char *path_of(const Request *request) {
    return argument_text(request, "path", "/workspace");
}

static bool wants_base64(const Request *request) {
    return streq(argument_text(request, "encoding", "text"), "base64");
}

static void read_bytes(Request *request, uint64_t length, Step *next) {
    request_call(request, (Call){.member = "ReadFile", .text = path_of(request), .repeatable = true},
                 json_pack("{ss,sI,sI}", "Encoding", "base64", "Offset", (json_int_t) request->position, "Length",
                           (json_int_t) length),
                 next);
}

/* Answers the request if it cannot. */
static bool decode(Request *request, const json_t *results, Buffer *ret) {
    const json_t *data = json_array_get(results, 0);

    if (base64_decode(ret, json_string_value(data) ?: "", json_string_length(data)) >= 0)
        return true;
    request_fail(request, &(Error){ERROR_FAILED, "cannot decode the file's contents"});
    return false;
}

static bool more_follows(const json_t *results) {
    return json_is_true(json_object_get(json_array_get(results, 1), "truncated"));
}

static const char *image_type(const Buffer *start) {
    static const struct {
        size_t offset;
        const char *magic, *type;
    } images[] = {
        {0, "\x89PNG\r\n\x1a\n", "image/png"},
        {0, "\xff\xd8\xff", "image/jpeg"},
        {0, "GIF87a", "image/gif"},
        {0, "GIF89a", "image/gif"},
        {8, "WEBPVP8", "image/webp"},
    };

    for (size_t i = 0; i < ELEMENTSOF(images); i++)
        if (start->size > images[i].offset && startswith(buffer_data(start) + images[i].offset, images[i].magic))
            return memchr(buffer_data(start), 0, start->size) ? images[i].type : NULL;
    return NULL;
}

static void show_image(Request *request, const json_t *results) {
    AUTO(buffer_done) Buffer data = {0};

    if (!decode(request, results, &data))
        return;
    if (more_follows(results) || !image_type(&data))
        request_refuse(request, "The image is larger than 3M. Make a smaller copy, and read that.");
    else {
        json_t *block =
            json_pack("{ss,sO,ss}", "type", "image", "data", json_array_get(results, 0), "mimeType", image_type(&data));

        request->text.failed = json_array_append_new(request->blocks, block) < 0;
        request_finish(request);
    }
}

static void show_base64(Request *request, const json_t *results) {
    uint64_t size = member_count(json_array_get(results, 1), "bytes", 0);

    buffer_append_string(&request->text, json_string_value(json_array_get(results, 0)) ?: "");
    if (more_follows(results))
        request_note(request, "[Cut after %" PRIu64 " bytes. Go on with byte_offset=%" PRIu64 ".]", size,
                     request->position + size);
    else if (size == 0)
        request_note(request, "[No bytes.]");
    request_finish(request);
}

/* `data` starts at the first line that is wanted, and has all that can be shown. */
static void show_lines(Request *request, const char *data, size_t size, bool more) {
    uint64_t limit = argument_count(request, "limit", UNLIMITED), count = 0;
    size_t room = MIN(size, request->server->output_max), length = 0;

    for (const char *newline; count < limit && (newline = memchr(data + length, '\n', room - length)); count++)
        length = (size_t) (newline + 1 - data);
    if (count < limit && room == size && !more)
        length = size;
    else if (count == 0)
        length = room - text_incomplete_tail(data, room);

    if (memchr(data, 0, length)) {
        request_refuse(request, "The file is binary, or not in UTF-8. Read it with encoding \"base64\", or use a "
                                "command such as file, od, strings or iconv.");
        return;
    }
    if (text_append_valid(&request->text, data, length))
        request_note(request, "[Bytes that are not UTF-8 are shown as U+FFFD. edit_file leaves them as they are.]");

    if (size == 0)
        request_note(request, request->position == 0 ? "[The file is empty.]" : "[That is past the end of the file.]");
    else if ((length < size || more) && count == 0)
        request_note(request, "[Cut within line %" PRIu64 ". Go on with byte_offset=%" PRIu64 " and no offset.]",
                     request->line, request->position + length);
    else if (length < size || more)
        request_note(request, "[Lines %" PRIu64 " to %" PRIu64 "; the rest is cut. Go on with offset=%" PRIu64 "%s.]",
                     request->line, request->line + count - 1, request->line + count,
                     argument_count(request, "byte_offset", 0) > 0 ? " and the same byte_offset" : "");
    request_finish(request);
}

static void on_chunk(Request *request, const json_t *results) {
    AUTO(buffer_done) Buffer chunk = {0};
    uint64_t first = argument_count(request, "offset", 1) ?: 1;
    bool more = more_follows(results);

    if (!decode(request, results, &chunk))
        return;
    if (request->position == 0 && image_type(&chunk)) {
        if (more)
            read_bytes(request, IMAGE_SIZE_MAX, show_image);
        else
            show_image(request, results);
        return;
    }

    const char *data = buffer_data(&chunk), *end = data + chunk.size, *at = data;
    while (request->line < first && at < end) {
        const char *newline = memchr(at, '\n', (size_t) (end - at));

        request->line += newline != NULL;
        at = newline ? newline + 1 : end;
    }
    request->position += (uint64_t) (at - data);

    if (!more || at == data || (size_t) (end - at) > request->server->output_max)
        show_lines(request, at, (size_t) (end - at), more);
    else if (request->position - argument_count(request, "byte_offset", 0) > SEARCH_MAX)
        request_refuse(request, "That line is more than 64M into the file. Use byte_offset, or sed or tail.");
    else
        read_bytes(request, CHUNK_SIZE, on_chunk);
}

static void run_read(Request *request) {
    size_t most = request->server->output_max;

    request->position = argument_count(request, "byte_offset", 0);
    request->line = 1;
    if (!wants_base64(request))
        read_bytes(request, argument_count(request, "offset", 1) > 1 ? CHUNK_SIZE : most, on_chunk);
    else if (json_object_get(request->arguments, "offset") || json_object_get(request->arguments, "limit"))
        request_refuse(request, "offset and limit count lines. With base64, use byte_offset.");
    else
        read_bytes(request, most / 4 * 3, show_base64);
}

static void on_written(Request *request, const json_t *results) {
    request_finish(request);
}

static void write_bytes(Request *request, const Buffer *data, bool append) {
    AUTO(buffer_done) Buffer encoded = {0};

    base64_encode(&encoded, buffer_data(data), data->size);
    if (data->failed || encoded.failed)
        request_fail(request, &(Error){ERROR_FAILED, "out of memory"});
    else
        request_call(request,
                     (Call){.member = "WriteFile",
                            .text = path_of(request),
                            .second_text = buffer_data(&encoded),
                            .repeatable = !append},
                     json_pack("{ss,sb}", "Encoding", "base64", "Append", append), on_written);
}

static void run_write(Request *request) {
    AUTO(buffer_done) Buffer content = {0}, decoded = {0};
    const Buffer *data = wants_base64(request) ? &decoded : &content;
    bool append = argument_flag(request, "append");

    argument_data(request, "content", &content);
    if (wants_base64(request) && base64_decode(&decoded, buffer_data(&content), content.size) < 0) {
        request_refuse(request, "content is not valid base64.");
        return;
    }
    decoded.failed |= content.failed;
    buffer_printf(&request->text, "%s %zu bytes to %s.", append ? "Appended" : "Wrote", data->size, path_of(request));
    write_bytes(request, data, append);
}

static void on_contents(Request *request, const json_t *results) {
    AUTO(edit_done) Edit edit = {.all = argument_flag(request, "replace_all")};
    AUTO(buffer_done) Buffer contents = {0}, edited = {0};
    Error error;

    if (!decode(request, results, &contents))
        return;
    argument_data(request, "old_string", &edit.before);
    argument_data(request, "new_string", &edit.after);
    if (more_follows(results))
        request_refuse(request, "Nothing was changed: the file is larger than 8M; use sed through exec.");
    else if (edit_apply(&edit, &contents, &edited, &request->text, &error) < 0)
        request_refuse(request, "Nothing was changed: %s.", error.message);
    else
        write_bytes(request, &edited, false);
}

static void run_edit(Request *request) {
    read_bytes(request, EDIT_SIZE_MAX, on_contents);
}

static void append_entry(const json_t *entry, Buffer *text) {
    const char *name = member_text(entry, "name"), *target = member_text(entry, "target");

    text_append_escaped(text, name, strlen(name));
    if (member_is(entry, "type", "directory"))
        buffer_append_string(text, "/");
    else if (member_is(entry, "type", "symlink")) {
        buffer_append_string(text, " -> ");
        text_append_escaped(text, target, strlen(target));
    } else if (member_is(entry, "type", "file"))
        buffer_printf(text, "\t%" PRIu64 " bytes%s", member_count(entry, "size", 0),
                      member_count(entry, "mode", 0) & 0100 ? ", executable" : "");
    else
        buffer_append_string(text, "\tspecial");
    buffer_append_string(text, "\n");
}

static void on_listed(Request *request, const json_t *results) {
    const json_t *entries = json_array_get(results, 0);
    size_t count = 0;

    for (; count < json_array_size(entries); count++) {
        size_t before = request->text.size;

        append_entry(json_array_get(entries, count), &request->text);
        if (request->text.size > request->server->output_max && count > 0) {
            buffer_truncate(&request->text, before);
            break;
        }
    }
    if (count < json_array_size(entries) || more_follows(results))
        request_note(request, "[Cut after %zu entries. Go on with offset=%" PRIu64 ".]", count,
                     argument_count(request, "offset", 0) + count);
    else if (count == 0)
        request_note(request, "[No entries.]");
    request_finish(request);
}

static void run_list(Request *request) {
    request_call(request, (Call){.member = "ListDirectory", .text = path_of(request), .repeatable = true},
                 json_pack("{sI}", "Offset", (json_int_t) argument_count(request, "offset", 0)), on_listed);
}

/* clang-format off */
#define PATH {"path", PARAMETER_TEXT, "Absolute, or relative to /workspace.", true, .maximum = PATH_MAX - 1}
#define ENCODING {"encoding", PARAMETER_CHOICE, "By default text; base64 carries any bytes.", .choices = {"text", "base64"}}

const Tool file_tools[] = {
    {"read_file", "Read a file", run_read, TOOL_READS_ONLY,
     "Return the text of a file in the sandbox, exactly and without line numbers. A long file comes in parts, with a "
     "note on how to go on. A PNG, JPEG, GIF or WebP file comes as an image.",
     {PATH,
      {"offset", PARAMETER_INTEGER, "The first line to return, counted from 1.", .maximum = 1e15},
      {"limit", PARAMETER_INTEGER, "The most lines to return.", false, 1, 1e15},
      ENCODING,
      {"byte_offset", PARAMETER_INTEGER, "Treat the file as if it began here.", .maximum = 1e15}}},
    {"write_file", "Write a file", run_write, TOOL_DESTROYS,
     "Create or replace a file in the sandbox, and any missing directories. To change a part of one, use edit_file.",
     {PATH,
      {"content", PARAMETER_DATA, "All that the file is to hold.", true},
      ENCODING,
      {"append", PARAMETER_BOOLEAN, "Add to the end of the file instead."}}},
    {"edit_file", "Edit a file", run_edit, TOOL_DESTROYS,
     "Replace exact text in a file in the sandbox. Nothing changes unless old_string occurs exactly once, or "
     "replace_all is set.",
     {PATH,
      {"old_string", PARAMETER_DATA, "The text as the file has it, indentation included. Not a pattern.", true},
      {"new_string", PARAMETER_DATA, "What takes its place; empty to delete it.", true},
      {"replace_all", PARAMETER_BOOLEAN, "Replace every occurrence."}}},
    {"list_directory", "List a directory", run_list, TOOL_READS_ONLY,
     "List one directory in the sandbox by name, hidden entries too. A directory ends in /. To search a tree, use "
     "find or grep through exec.",
     {{"path", PARAMETER_TEXT, "By default /workspace.", .maximum = PATH_MAX - 1},
      {"offset", PARAMETER_INTEGER, "How many entries to skip.", .maximum = 1e15}}},
    {0},
};
/* clang-format on */
