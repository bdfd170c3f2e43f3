/* Which roots a profile allows, and what a task's changes look like as a layer. */

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "archives.h"
#include "base/fd.h"
#include "profiles.h"
#include "tree/tree.h"

static void a_caller_chooses_a_root_within_the_ceiling(void **state) {
    AUTO(profile_freep) Profile *profile = profile_of("[Task]\nImage=own\n[Ceiling]\nImages=py-* go1.2?\nAsRoot=yes\n");

    expect_option(profile, "Image", "own", NULL);
    expect_option(profile, "Image", "host", "Images= in the [Ceiling]");
    expect_option(profile, "Image", "go1.2", "Images= in the [Ceiling]");
    expect_option(profile, "Image", "py-../x", "not a valid image name");
    expect_option(profile, "Image", "go1.22", NULL);
    expect_option(profile, "Images", "*", "only a profile");
    expect_option(profile, "WritableRoot", "true", "WritableRoot= in the [Ceiling]");
    expect_option(profile, "WritableRoot", "no", NULL);
    expect_option(profile, "AsRoot", "yes", NULL);
    assert_true(profile->as_root && !profile->writable_root && streq(profile->image, "go1.22"));

    profile->is_past_ceiling = true;
    expect_option(profile, "Image", "host", NULL);
    expect_bad_lines("Ceiling", (const char *const[][2]){{"Images=a/b", "not an image's name"}}, 1);
}

static int pack(void **state, Error *error) {
    AUTO_CLOSE int upper = open(path_in(state, "upper").text, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int out = open(path_in(state, "layer").text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    return tree_pack_layer(out, upper, (const char *[]){"/etc/hosts", NULL}, error);
}

static void an_upper_directory_becomes_a_layer(void **state) {
    Error error;

    shell(state,
          "mkdir -p upper/etc upper/new/etc; cd upper; touch etc/hosts new/etc/hosts; ln -s / link; mkfifo fifo");
    assert_int_equal(mknod(path_in(state, "upper/etc/gone").text, S_IFCHR, 0), 0);
    assert_int_equal(setxattr(path_in(state, "upper/new").text, "user.overlay.opaque", "y", 1, 0), 0);
    assert_int_equal(pack(state, &error), 0);
    shell(state, "test \"$(tar tf layer --warning=no-unknown-keyword | LC_ALL=C sort | xargs)\" = "
                 "'./.wh.fifo ./etc/ ./etc/.wh.gone ./link ./new/ ./new/.wh..wh..opq ./new/etc/ ./new/etc/hosts'");

    shell(state, "touch upper/.wh.usr");
    assert_true(pack(state, &error) < 0);
    assert_contains(error.message, "/.wh.usr has a name that means a removal");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_caller_chooses_a_root_within_the_ceiling),
        test_in_directory(an_upper_directory_becomes_a_layer),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
