#include "snapshots.h"

#include <sys/xattr.h>

/* All that can be seen of the root. It looks into each locked directory, and locks it again. */
#define DESCRIBE \
    "describe() { python3 -c '\n" \
    "import hashlib, os, stat\n" \
    "def walk(path):\n" \
    "    s = os.lstat(path)\n" \
    "    print(path, oct(s.st_mode), path == b\"root\" or s.st_mtime_ns, stat.S_ISDIR(s.st_mode) or s.st_nlink)\n" \
    "    if stat.S_ISLNK(s.st_mode): return print(os.readlink(path))\n" \
    "    os.chmod(path, 0o700)\n" \
    "    if stat.S_ISREG(s.st_mode): print(hashlib.md5(open(path, \"rb\").read()).hexdigest(), s.st_blocks > 999)\n" \
    "    if stat.S_ISDIR(s.st_mode): [walk(path + b\"/\" + name) for name in sorted(os.listdir(path))]\n" \
    "    print([(name, os.getxattr(path, name)) for name in os.listxattr(path)])\n" \
    "    os.chmod(path, stat.S_IMODE(s.st_mode))\n" \
    "walk(b\"root\")'; }; PATH=/usr/bin:/bin; "
#define REMEMBER DESCRIBE "describe >before"
#define UNCHANGED DESCRIBE "describe | diff before -"

static const char varied_tree[] =
    "mkdir -p root/{workspace/{empty,locked/inner,sticky,shared},tmp,home/task}; cd root/workspace;"
    "touch nothing; seq 200000 >large; echo x >locked/inner/f; echo secret >unreadable; echo s >setuid;"
    "echo y >$'caf\\xe9'; echo 1 >$'e\\xcc\\x81'; echo 2 >$'\\xc3\\xa9'; echo z >$'new\\nline'; echo - >-;"
    "long=$(printf %0255d 1); mkdir -p $long/$long; echo l >$long/$long/$long; ln $long/$long/$long hard;"
    "ln locked/inner/f z-link; ln unreadable shared/unreadable; ln -s /no/where dangling; ln -s $long/$'\\xff' odd;"
    "ln dangling dangling2; ln -s locked link; mkfifo -m 640 fifo ../tmp/fifo; ln fifo fifo2; echo h >../home/task/.rc;"
    "truncate -s 30M holes all-hole; echo data >>holes; truncate -s 60M holes; touch -d '1960-01-01 00:00:00.5' old;"
    "touch -hd @1234567890.123456789 dangling large; chmod 4755 setuid; chmod 2775 shared; chmod 1777 sticky;"
    "chmod 0 unreadable locked/inner/f locked/inner locked";

static void restore(Scene *scene) {
    assert_done(snapshot_restore(&scene->files, &scene->layers, &error));
}

static void a_snapshot_changes_nothing_and_brings_everything_back(void **state) {
    AUTO(scene_done) Scene scene;

    shell(state, varied_tree);
    /* Not every /tmp has them. */
    (void) setxattr(path_in(state, "root/workspace/large").text, "user.a note", "a\0b", 3, 0);
    (void) setxattr(path_in(state, "root/workspace").text, "user.top", "", 0, 0);
    shell(state, REMEMBER);
    scene_open(state, &scene);
    int descriptors = count_open_fds();
    scene_save(&scene);
    shell(state, UNCHANGED);
    assert_true(scene.items[0].size < 2 * MIB);

    shell(state,
          "cd root/workspace; rm large hard fifo; rmdir empty; echo now a file >empty; mkdir -p fifo/a/b;"
          "chmod 0 fifo/a/b fifo/a fifo; echo more >>../home/task/.rc; rmdir sticky; ln -s ../../.. sticky; chmod 0 .");
    (void) setxattr(path_in(state, "root/tmp").text, "user.later", "", 0, 0);
    for (int round = 0; round < 2; round++) {
        restore(&scene);
        shell(state, UNCHANGED);
    }
    assert_int_equal(count_open_fds(), descriptors);
}

static void a_tree_too_deep_for_a_snapshot_does_not_stop_a_rollback(void **state) {
    AUTO(scene_done) Scene scene;

    shell(state, "mkdir -p root/workspace; echo kept >root/workspace/f;" REMEMBER);
    scene_open(state, &scene);
    scene_save(&scene);
    shell(state, "cd root/workspace; mkdir -p locked/$(printf 'd/%.0s' {1..1500}) locked/.cordon-1; chmod 0 locked");

    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    assert_true(snapshot_save(&scene.files, nowhere, &error) < 0);
    assert_contains(error.message, "more than 512 directories deep");
    shell(state, "[ $(stat -c %a root/workspace/locked) = 0 ]");
    restore(&scene);
    shell(state, UNCHANGED);
}

static void a_rollback_that_was_cut_short_can_be_repeated(void **state) {
    AUTO(scene_done) Scene scene;

    shell(state, varied_tree);
    shell(state, REMEMBER);
    scene_open(state, &scene);
    scene_save(&scene);

    uint64_t size = scene.items[0].size;
    scene.items[0].size = size / 2;
    assert_true(snapshot_restore(&scene.files, &scene.layers, &error) < 0);
    assert_contains(error.message, "cannot read what was kept");
    scene.items[0].size = size;
    restore(&scene);
    shell(state, UNCHANGED);
}

static void what_was_removed_from_an_image_stays_removed_or_comes_back(void **state) {
    AUTO(scene_done) Scene scene;

    shell(state, "mkdir -p base/{a/b,gone/sub,replaced/sub,later/sub}; cd base; ln -s a link;"
                 "for f in a/b/f a/edited a/removed gone/sub/f replaced/sub/f later/sub/f file; do echo $f >$f; done;"
                 "cp -a . ../root; cd ../root; echo 2 >a/edited; rm -r a/removed gone replaced file; echo r >replaced;"
                 "mkdir -p file/x; cd ..;" REMEMBER);
    scene_open(state, &scene);
    scene_save(&scene);
    shell(state, "cd root; rm -r later link a replaced file; cp -a ../base/{gone,replaced,file} .; touch new");
    restore(&scene);
    shell(state, UNCHANGED);
}

static void only_what_is_in_the_upper_layer_is_saved(void **state) {
    AUTO(scene_done) Scene scene;

    shell(state, "mkdir -p base/{usr/lib,opt} upper/opt; seq 500000 | tee base/usr/lib/large >base/opt/large;"
                 "cp -a base root; echo new | tee root/opt/new >upper/opt/new;" REMEMBER);
    scene_open(state, &scene);
    fd_close(scene.files.upper);
    scene.files.upper = open(path_in(state, "upper").text, O_PATH | O_CLOEXEC);
    scene_save(&scene);
    assert_true(scene.items[0].size < 16 * KIB);

    /* Nor is a copy of the image's file, unless it only looks like one. */
    shell(state, "touch upper/opt/large");
    scene_save(&scene);
    assert_true(scene.items[0].size < 16 * KIB);
    shell(state, "sed -i 1s/1/x/ root/opt/large; touch -r base/opt/large root/opt/large;" REMEMBER);
    scene_save(&scene);

    shell(state, "rm root/opt/*; echo x | tee root/opt/later >upper/opt/later");
    restore(&scene);
    shell(state, UNCHANGED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_scene(a_snapshot_changes_nothing_and_brings_everything_back),
        test_in_scene(a_tree_too_deep_for_a_snapshot_does_not_stop_a_rollback),
        test_in_scene(a_rollback_that_was_cut_short_can_be_repeated),
        test_in_scene(what_was_removed_from_an_image_stays_removed_or_comes_back),
        test_in_scene(only_what_is_in_the_upper_layer_is_saved),
    };

    become_ordinary();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
