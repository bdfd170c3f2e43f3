#include "convert/bundle.h"

#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "base/text.h"
#include "convert/channel.h"

#define MEMBER_NAME_MAX 160
#define LINKS_MAX 8
#define PROGRESS_STEP (4 * MIB)

typedef struct Member {
    char name[MEMBER_NAME_MAX], target[MEMBER_NAME_MAX];
    Blob blob;
} Member;

void bundle_done(Bundle *bundle) {
    buffer_done(&bundle->members);
}

bool bundle_starts_with(const char *name) {
    static const char *const globs[] = {"blobs",      "blobs/*",      "ingest",  "ingest/*",    "index.json",
                                        "oci-layout", "repositories", "version", "signature-*", "manifest.json"};

    for (size_t i = 0; i < ELEMENTSOF(globs); i++)
        if (fnmatch(globs[i], name, 0) == 0)
            return true;
    return strspn(name, DIGITS "abcdef") == HASH_LENGTH;
}

static int spool_member(Tar *tar, Blob *spool, uint64_t spool_max, int out, Error *error) {
    uint64_t size = (uint64_t) archive_entry_size(tar->entry);
    ssize_t n;

    if (size > spool_max - MIN(spool->size, spool_max))
        return error_set(error, ERROR_QUOTA_EXCEEDED, "the archive is larger than the %s that there is room for",
                         quantity_format_rounded(QUANTITY_SIZE, spool_max).text);
    while ((n = tar_read(tar, error)) > 0) {
        int r = fd_write_all(spool->fd, tar->chunk, (size_t) n);
        if (r < 0)
            return error_errno(error, r, "cannot keep a copy of the archive");

        spool->size += (uint64_t) n;
        if (spool->size % PROGRESS_STEP < (uint64_t) n) {
            Draft draft = channel_progress(0, 0, spool->size);

            if ((r = channel_send(out, &draft, error)) < 0)
                return r;
        }
    }
    return (int) n;
}

int bundle_read(Bundle *bundle, Tar *tar, Blob source, int spool, uint64_t spool_max, int out, Error *error) {
    bool in_place = source.size != BLOB_STREAM && !tar_is_compressed(tar);
    Blob spooled = {spool};
    int r = 1;

    /* The members have digests of their own. */
    EVP_MD_CTX_free(TAKE_PTR(tar->hasher));
    for (size_t count = 0; r > 0; r = tar_next(tar, error)) {
        const char *target = archive_entry_hardlink(tar->entry) ?: archive_entry_symlink(tar->entry);
        uint64_t size = (uint64_t) archive_entry_size(tar->entry);
        Member member = {.blob = {source.fd, source.offset + tar->data_end - size, size}};

        if (++count > BUNDLE_MEMBERS_MAX)
            return error_set(error, ERROR_LIMIT_EXCEEDED, "the archive has more than %d members", BUNDLE_MEMBERS_MAX);
        if (strlen(tar_name(tar)) >= sizeof(member.name) || !(target || S_ISREG(archive_entry_mode(tar->entry))))
            continue;

        /* docker links equal layers as "../OTHER/layer.tar". */
        while (target && (startswith(target, "../") || startswith(target, "./")))
            target = strchr(target, '/') + 1;
        /* tar writes a member that it is given twice as a link to itself. */
        if (target && streq(target, tar_name(tar)))
            continue;
        snprintf(member.name, sizeof(member.name), "%s", tar_name(tar));
        snprintf(member.target, sizeof(member.target), "%s", target ?: "");
        if (!target && (!in_place || archive_entry_sparse_count(tar->entry) > 0)) {
            member.blob = (Blob){spool, spooled.size, size};
            if ((r = spool_member(tar, &spooled, spool_max, out, error)) < 0)
                return r;
        }
        buffer_append(&bundle->members, &member, sizeof(member));
    }
    if (r >= 0 && bundle->members.failed)
        return error_oom(error);
    return r < 0 ? r : tar_finish(tar, &(Hash){0}, error);
}

bool bundle_find(const Bundle *bundle, const char *name, Blob *ret) {
    const Member *members = (const Member *) (const void *) buffer_data(&bundle->members);

    for (int links = 0; links < LINKS_MAX; links++) {
        size_t i = bundle->members.size / sizeof(Member);

        while (i > 0 && !streq(members[i - 1].name, name))
            i--;
        if (i == 0)
            return false;
        if (isempty(members[i - 1].target)) {
            *ret = members[i - 1].blob;
            return true;
        }
        name = members[i - 1].target;
    }
    return false;
}
