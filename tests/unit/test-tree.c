#include "archives.h"

#include <fcntl.h>
#include <signal.h>

#include "base/fd.h"
#include "tree/tree.h"

#define NOBODY 65534

#define SAME_TREES(a, b) \
    "list() { (cd $1; find . -printf '%p %y %m %T@ %n %l\\n' | sort); }; diff <(list " a ") <(list " b ");" \
    "diff -r --no-dereference " a " " b

static const char varied_tree[] =
    "mkdir -p in/t/{empty,locked/inner,sticky} out; cd in/t; touch nothing; seq 50000 >large; echo x >locked/inner/f;"
    "echo y >$'caf\\xe9'; echo 1 >$'e\\xcc\\x81'; echo 2 >$'\\xc3\\xa9'; echo z >$'new\\nline';"
    "long=$(printf %0255d 1); mkdir -p $long/$long; echo l >$long/$long/$long; ln $long/$long/$long hard;"
    "ln $'caf\\xe9' locked/hard; ln -s /no/where dangling; ln -s $long/$'\\xff' odd; ln -s locked link;"
    "truncate -s 3M holes $'h\\xf6les'; echo data >>holes; truncate -s 6M holes;"
    "chmod 755 large; chmod 400 nothing; chmod 1777 sticky; chmod 500 locked/inner locked";

static Error error;

static int unpack_as(void **state, int archive, const char *only, const char *name) {
    AUTO_CLOSE int in = archive, directory = open(path_in(state, "out").text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    assert_int_equal(lseek(in, 0, SEEK_SET), 0);
    return tree_unpack_as(in, directory, only, name, &error);
}

static int unpack(void **state, int archive) {
    return unpack_as(state, archive, ".", ".");
}

static int pack(void **state, const char *path, const char *const *excludes) {
    int fd = memfd_create("archive", MFD_CLOEXEC);

    if (tree_pack(fd, path_in(state, path).text, excludes, &error) < 0)
        fail_msg("%s", error.message);
    return fd;
}

static void assert_unpacks(void **state, int archive) {
    if (unpack(state, archive) < 0)
        fail_msg("%s", error.message);
}

static void assert_refused(void **state, int archive, const char *reason) {
    assert_true(unpack(state, archive) < 0);
    assert_contains(error.message, reason);
}

static void a_tree_survives_packing_and_unpacking_twice(void **state) {
    int descriptors = count_open_fds();

    shell(state, varied_tree);
    for (int round = 0; round < 2; round++) {
        assert_unpacks(state, pack(state, "in/t", NULL));
        shell(state, SAME_TREES("in/t", "out/t") "; [ $(stat -c %b out/t/holes) -lt 1000 ]");
    }
    assert_int_equal(count_open_fds(), descriptors);
}

static void archives_of_gnu_tar_and_python_are_read(void **state) {
    static const char *const makers[] = {
        "tar -C in -cSf a.tar --format=pax t",
        "find in -exec touch -hd @5 {} +; tar -C in -cSf a.tar --format=gnu ./t",
        "cd in; python3 -c 'import tarfile; t = tarfile.open(\"../a.tar\", \"w\"); t.add(\"t\"); t.close()'",
        /* Children before their directories, and directories that are left and entered again. */
        "cd in; find t -depth -print0 | tar -cf ../a.tar --null --no-recursion -T -",
        "cd in; (find t -type d -print0; find t ! -type d -print0) | tar -cf ../a.tar --null --no-recursion -T -",
    };

    shell(state, varied_tree);
    for (size_t i = 0; i < ELEMENTSOF(makers); i++) {
        shell(state, makers[i]);
        assert_unpacks(state, open(path_in(state, "a.tar").text, O_RDONLY | O_CLOEXEC));
        shell(state, SAME_TREES("in/t", "out/t"));
        assert_int_equal(tree_remove(AT_FDCWD, path_in(state, "out/t").text, &error), 0);
    }
}

static void an_archive_is_named_after_its_last_component(void **state) {
    static const char *const cases[][2] = {{"a/b", "b"}, {"a/b//", "b"}, {"/a", "a"},   {"a/.", "."},  {"a/./", "."},
                                           {".", "."},   {"/", "."},     {"a/..", "."}, {"..a", "..a"}};

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        assert_string_equal(tree_name(cases[i][0]).text, cases[i][1]);

    shell(state, "mkdir -m 700 out; mkdir -m 777 in; touch in/f; ln -s in link");
    assert_unpacks(state, pack(state, "in/.", NULL));
    assert_unpacks(state, pack(state, "link", NULL));
    shell(state, "[ -f out/f -a $(readlink out/link) = in -a $(stat -c %a out) = 700 ]");
}

static void globs_match_as_in_gitignore(void **state) {
    static const struct {
        const char *glob, *path;
        bool is_directory, matches;
    } cases[] = {
        {"*.o", "a/b/c.o", false, true},    {"*.o", "c.o/d", false, false}, {"*", ".hidden", false, true},
        {"b/", "a/b", true, true},          {"b/", "a/b", false, false},    {"/b", "a/b", true, false},
        {"./b", "b", false, true},          {"a/*", "a/b", false, true},    {"a/*", "a/b/c", false, false},
        {"a/b", "x/a/b", false, false},     {"**/b", "b", false, true},     {"**/a/b", "a/a/a/b", false, true},
        {"a/**/z", "a/b/c/z", false, true}, {"a/**", "a/b/c", false, true}, {"a/**", "a", true, false},
        {"a//b/", "a/b", true, true},       {"", "a", false, false},        {"/", "a", true, false},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        if (tree_glob_matches(cases[i].glob, cases[i].path, cases[i].is_directory) != cases[i].matches)
            fail_msg("%s against %s", cases[i].glob, cases[i].path);

    shell(state, "mkdir -p out in/{a/b,b}; touch in/a/{b/f,x.o,y}; ln in/a/x.o in/z");
    assert_unpacks(state, pack(state, "in", (const char *[]){"*.o", "a/b", "in", NULL}));
    shell(state, "cd out; [ \"$(echo $(find in | sort))\" = 'in in/a in/a/y in/b in/z' ]");
}

static void nothing_is_written_linked_or_changed_outside(void **state) {
    Path victim = path_in(state, "outside/victim");

    shell(state, "mkdir -m 700 out outside; echo safe >outside/victim; chmod 600 outside/victim;"
                 "ln -s ../outside out/planted; ln -s ../outside/victim out/soft; ln outside/victim out/hard");
    assert_refused(state, ARCHIVE({"../outside/victim", S_IFREG, "x"}), "\"..\"");
    assert_refused(state, ARCHIVE({"a/../../outside", S_IFDIR | 0777}), "\"..\"");
    assert_refused(state, ARCHIVE({victim.text, S_IFREG, "x"}), "absolute");
    assert_refused(state, ARCHIVE({"planted/victim", S_IFREG, "x"}), "Not a directory");
    assert_refused(state, ARCHIVE({"planted", S_IFDIR | 0777}), "Not a directory");
    assert_refused(state, ARCHIVE({"l", S_IFLNK, "../outside"}, {"l/new", S_IFREG, "x"}), "Not a directory");
    assert_refused(state, ARCHIVE({"h", 0777, "../outside/victim"}), "\"..\"");
    assert_refused(state, ARCHIVE({"h", 0777, victim.text}), "absolute");
    assert_refused(state, ARCHIVE({"h", 0777, "planted/victim"}), "Not a directory");
    assert_refused(state, ARCHIVE({".", S_IFLNK, "../outside"}), "Is a directory");

    assert_unpacks(state,
                   ARCHIVE({"h", 0777, "soft"}, {"h2", 0777, "hard"}, {"h2", 0777, "hard"}, {"h2", S_IFREG | 0777, "x"},
                           {"soft", S_IFREG | 0777, "x"}, {"hard", S_IFREG | 0777, "x"}, {".", S_IFDIR | 0777}));
    shell(state, "[ -L out/h -a $(cat out/{soft,hard,h2}) = xxx -a $(ls outside) = victim ];"
                 "[ \"$(echo $(stat -c '%a %h' outside{,/victim}; stat -c %a out; cat outside/victim))\" ="
                 " \"700 $(stat -c %h outside) 600 1 700 safe\" ]");
}

static void only_plain_files_are_made_and_they_are_ours(void **state) {
    shell(state, "mkdir out; touch out/suid; chmod 4755 out/suid; mkfifo out/pipe");
    assert_unpacks(state, ARCHIVE({"c", S_IFCHR | 0666}, {"b", S_IFBLK | 0666}, {"p", S_IFIFO | 0666},
                                  {"f", S_IFREG | 06755, "x"}, {"d", S_IFDIR | 02755}));
    assert_refused(state, ARCHIVE({"h", 0755, "suid"}), "not permitted");
    assert_refused(state, ARCHIVE({"h", 0755, "pipe"}), "not permitted");
    assert_refused(state, ARCHIVE({"pipe", S_IFREG, "x"}), "in its place");
    assert_refused(state, ARCHIVE({"d", S_IFREG, "x"}), "Is a directory");
    assert_int_equal(error.kind, ERROR_IS_DIRECTORY);
    shell(state, "cd out; [ \"$(echo $(ls -A; stat -c %a d f))\" = 'd f pipe suid 755 755' -a -O f -a -O d ]");
}

static void only_the_name_that_was_asked_for_is_taken(void **state) {
    shell(state, "mkdir out; touch out/sibling");
    assert_int_equal(unpack_as(state, ARCHIVE({"./a/f", S_IFREG, "x"}, {"a/g", 0600, "a/f"}), "a", "b"), 0);
    assert_int_equal(unpack_as(state, ARCHIVE({"f", S_IFREG, "x"}), ".", "c"), 0);
    assert_int_equal(unpack_as(state, ARCHIVE({"ab", S_IFREG, "x"}), "a", "b"), -EINVAL);
    assert_int_equal(unpack_as(state, ARCHIVE({".", S_IFDIR}), "a", "b"), -EINVAL);
    assert_int_equal(unpack_as(state, ARCHIVE({"a/h", 0600, "sibling"}), "a", "b"), -EINVAL);
    assert_int_equal(unpack_as(state, archive_of(&(Member){0}), "a", "b"), -EINVAL);
    shell(state, "cd out; [ \"$(echo $(find * | sort))\" = 'b b/f b/g c c/f sibling' ]");
}

static void an_archive_cut_anywhere_is_an_error_and_loses_no_file(void **state) {
    shell(state, "mkdir -p in/t out/t; seq 400 >in/t/f; ln -s f in/t/l; seq 400 >out/t/f");
    AUTO_CLOSE int whole = pack(state, "in/t", NULL);
    AUTO(buffer_done) Buffer expected = {0};
    assert_int_equal(file_read(AT_FDCWD, path_in(state, "in/t/f").text, &expected, MIB), 0);

    /* The first of the end marker's two blocks is enough. */
    for (off_t size = lseek(whole, 0, SEEK_END) - 512 - 128; size >= 0; size -= 128) {
        AUTO(buffer_done) Buffer text = {0};

        assert_int_equal(ftruncate(whole, size), 0);
        assert_true(unpack(state, dup(whole)) < 0);
        assert_int_equal(file_read(AT_FDCWD, path_in(state, "out/t/f").text, &text, MIB), 0);
        assert_buffer(&text, buffer_data(&expected), expected.size);
    }
    shell(state, "[ \"$(echo $(ls -A out/t))\" = 'f l' ]");
}

static void depth_headers_and_holes_are_bounded(void **state) {
    AUTO(buffer_done) Buffer path = {0};

    shell(state, "mkdir out");
    for (int depth = 1; depth < TREE_DEPTH_MAX; depth++)
        buffer_append_string(&path, "directory/");
    buffer_append_string(&path, "f");
    assert_unpacks(state, ARCHIVE({buffer_data(&path), S_IFREG | 0600, "x"}));
    assert_unpacks(state, pack(state, "out/directory", NULL));
    buffer_append_string(&path, "2/f");
    assert_refused(state, ARCHIVE({buffer_data(&path), S_IFREG, "x"}), "512 directories deep");

    /* What was sent before the failure must not pass for an archive. */
    int fd = memfd_create("archive", MFD_CLOEXEC);
    assert_true(tree_pack(fd, path_in(state, "out/.").text, NULL, &error) < 0);
    assert_int_equal(error.kind, ERROR_LIMIT_EXCEEDED);
    assert_int_equal(unpack(state, fd), -EBADMSG);
    assert_int_equal(tree_remove(AT_FDCWD, path_in(state, "out/directory").text, &error), 0);

    shell(state,
          "python3 -c \"import tarfile\n"
          "for name, count, size in ('fair', 1, 1 << 40), ('long', 1, (1 << 40) + 1), ('map', 900000, 1 << 30):\n"
          "    entry = tarfile.TarInfo('GNUSparseFile.0/f')\n"
          "    data = b'%d\\n' % count + b''.join(b'%d\\n0\\n' % (size - count + i) for i in range(count))\n"
          "    entry.size = len(data) + -len(data) % 512\n"
          "    entry.pax_headers = {'GNU.sparse.' + key: str(value) for key, value in\n"
          "                         dict(major=1, minor=0, name='f', realsize=size).items()}\n"
          "    with tarfile.open(name, 'w') as archive:\n"
          "        archive.addfile(entry, __import__('io').BytesIO(data + bytes(512)))\"");
    assert_refused(state, open(path_in(state, "long").text, O_RDONLY | O_CLOEXEC), "larger than 1T");
    assert_refused(state, open(path_in(state, "map").text, O_RDONLY | O_CLOEXEC), "not a whole tar archive");
    shell(state, "[ ! -e out/f ]");
    assert_unpacks(state, open(path_in(state, "fair").text, O_RDONLY | O_CLOEXEC));
    shell(state, "[ $(stat -c %s out/f) = $((1 << 40)) ]");
}

static void errors_name_the_path_and_have_its_kind(void **state) {
    int ends[2];

    shell(state, "mkdir in; mkfifo in/pipe; seq 100000 >in/f");
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    assert_int_equal(tree_pack(ends[1], path_in(state, "in/missing").text, NULL, &error), -ENOENT);
    assert_int_equal(error.kind, ERROR_NO_SUCH_FILE);
    assert_contains(error.message, "in/missing");
    assert_int_equal(tree_pack(ends[1], path_in(state, "in/pipe").text, NULL, &error), -EINVAL);
    signal(SIGPIPE, SIG_IGN);
    assert_int_equal(tree_pack(ends[1], path_in(state, "in").text, NULL, &error), -EPIPE);
    close(ends[1]);
}

static void removing_follows_no_link(void **state) {
    shell(state, "mkdir -p kept t/{a,b}; touch kept/f t/a/f t/b/f; ln -s ../kept t/l; ln -s kept l;"
                 "chmod 500 t/a t; chmod 0 t/b");
    assert_int_equal(tree_remove(AT_FDCWD, path_in(state, "kept/.").text, &error), -EINVAL);
    assert_int_equal(tree_remove(AT_FDCWD, path_in(state, "l/").text, &error), 0);
    assert_int_equal(tree_remove(AT_FDCWD, path_in(state, "t").text, &error), 0);
    assert_int_equal(tree_remove(AT_FDCWD, path_in(state, "t").text, &error), 0);
    shell(state, "[ $(ls) = kept -a -f kept/f ]");
}

static int tree_tear_down(void **state) {
    AUTO_FREE char *directory = *state;

    return tree_remove(AT_FDCWD, directory, &error);
}

#define tree_test(test) cmocka_unit_test_setup_teardown(test, directory_make, tree_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        tree_test(a_tree_survives_packing_and_unpacking_twice),
        tree_test(archives_of_gnu_tar_and_python_are_read),
        tree_test(an_archive_is_named_after_its_last_component),
        tree_test(globs_match_as_in_gitignore),
        tree_test(nothing_is_written_linked_or_changed_outside),
        tree_test(only_plain_files_are_made_and_they_are_ours),
        tree_test(only_the_name_that_was_asked_for_is_taken),
        tree_test(an_archive_cut_anywhere_is_an_error_and_loses_no_file),
        tree_test(depth_headers_and_holes_are_bounded),
        tree_test(errors_name_the_path_and_have_its_kind),
        tree_test(removing_follows_no_link),
    };

    /* Root would not notice a read-only directory. The saved UID is for the sanitizers' last look at the process. */
    bool root = geteuid() == 0;
    if (root && setresuid(NOBODY, NOBODY, 0) < 0)
        return EXIT_FAILURE;
    umask(022);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return root && setresuid(0, 0, 0) < 0 ? EXIT_FAILURE : failed;
}
