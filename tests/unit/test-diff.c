#include "snapshots.h"

#include "snapshot/change.h"
#include "snapshot/lines.h"
#include "tree/tree.h"

#define GIT "export HOME=$PWD GIT_CONFIG_NOSYSTEM=1 GIT_CEILING_DIRECTORIES=$PWD; "
/* git has no empty directories. */
#define APPLIES \
    GIT "list() { (cd $1; find . ! -type d -printf '%p %y %m %l\\n' | sort; find . -type f -print0 | sort -z |" \
        "xargs -0r md5sum); }; (cd in; git apply --whitespace=nowarn --allow-empty ../patch);" \
        "diff -a <(list in) <(list root/workspace)"

static void copy_in(void **state, Scene *scene, const char *source, const char *path) {
    assert_done(tree_pack_as(scene->kept, path_in(state, source).text, ".", NULL, &error));
    scene_add_layer(scene, path);
}

static int diff(void **state, const Scene *scene, const char *path, bool as_list) {
    AUTO_CLOSE int out = open(path_in(state, "patch").text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    return snapshot_diff(&scene->files, &scene->layers, path, as_list, out, &error);
}

static void assert_output(void **state, const Scene *scene, const char *path, bool as_list, const char *expected) {
    AUTO(buffer_done) Buffer output = {0};

    assert_done(diff(state, scene, path, as_list));
    assert_int_equal(file_read(AT_FDCWD, path_in(state, "patch").text, &output, MIB), 0);
    assert_string_equal(buffer_data(&output), expected);
}

static void random_contents(uint64_t *seed, Buffer *contents) {
    static const char *const lines[] = {"a\n", "b\n",   "c\n",      "\n",     "crlf\r\n", "--- a/x\n", "@@ -1 +1 @@\n",
                                        " \n", "\\ \n", "# note\n", "\xff\n", "\t",       "no end",    "\r"};

    if (random_below(seed, 6) == 0)
        random_bytes(seed, contents, random_below(seed, 9000));
    for (uint32_t count = random_below(seed, 3) * random_below(seed, 40); count > 0; count--)
        buffer_append_string(contents, lines[random_below(seed, ELEMENTSOF(lines))]);
}

/* The same seed gives the same tree, but for what `noise` changes: one decision in `rarity`. */
static void random_tree(int directory, uint64_t seed, uint64_t *noise, uint32_t rarity, unsigned depth) {
    for (uint32_t count = depth == 0 ? 24 : random_below(&seed, 5); count > 0; count--) {
        AUTO(buffer_done) Buffer name = {0}, contents = {0};

        random_awkward_text(&seed, &name);
        uint64_t own = random_below(&seed, UINT32_MAX);
        uint32_t kind = random_below(&seed, 9);
        if (rarity > 0 && random_below(noise, rarity) == 0)
            kind = random_below(noise, 9);
        for (uint32_t parts = random_below(&own, 4); parts > 0; parts--) {
            size_t before = contents.size;

            random_contents(&own, &contents);
            if (rarity > 0 && random_below(noise, rarity) == 0) {
                buffer_truncate(&contents, before + random_below(noise, contents.size - before + 1));
                random_contents(noise, &contents);
            }
        }

        /* A name may be empty, or come twice. */
        const char *text = buffer_data(&name);
        if (kind < 2 && depth < 3 && mkdirat(directory, text, 0755) == 0) {
            AUTO_CLOSE int below = openat(directory, text, O_PATH | O_CLOEXEC);

            assert_int_equal(file_create(below, "kept", 0644, "", 0), 0);
            random_tree(below, own, noise, rarity, depth + 1);
        } else if (kind == 2)
            (void) !symlinkat(buffer_data(&contents) + contents.size - MIN(contents.size, 30), directory, text);
        else if (kind > 3)
            (void) file_create(directory, text, kind == 4 ? 0755 : 0644, buffer_data(&contents), contents.size);
    }
}

static void git_applies_the_patch_between_random_trees(void **state) {
    for (uint64_t seed = 1; seed <= 30; seed++) {
        AUTO(scene_done) Scene scene;
        uint64_t noise = seed * 77;

        shell(state, "rm -rf in root; mkdir -p in root/workspace");
        AUTO_CLOSE int before = open(path_in(state, "in").text, O_PATH | O_CLOEXEC);
        AUTO_CLOSE int after = open(path_in(state, "root/workspace").text, O_PATH | O_CLOEXEC);
        random_tree(before, seed, NULL, 0, 0);
        random_tree(after, seed, &noise, 3, 0);

        scene_open(state, &scene);
        copy_in(state, &scene, "in", "/workspace");
        assert_done(diff(state, &scene, ".", false));
        shell(state, "grep -aq '^diff --git' patch; if grep -a '^# ' patch; then false; fi;" APPLIES);
    }
}

static void a_patch_reads_as_gits_own(void **state) {
    AUTO(scene_done) Scene scene;

    shell(state, "mkdir in root; seq 40 >in/f; cp -a in root/workspace; sed -i '5s/$/!/;12d;20d' root/workspace/f");
    scene_open(state, &scene);
    copy_in(state, &scene, "in", ".");
    assert_done(diff(state, &scene, "/workspace", false));
    shell(state,
          GIT "cd in; git init -q; git add f; cp ../root/workspace/f f; git diff --full-index | diff - ../patch");
}

static void nothing_in_the_tree_hides_a_change(void **state) {
    AUTO(scene_done) Scene scene;

    shell(state,
          "mkdir -p in/.git/hooks in/d root; cd in; echo aaa | tee f d/g .git/config >mode; ln f link;"
          "cp -a . ../root/workspace; cd ../root/workspace; echo bbb | tee f d/g >.git/config; touch -r mode f d/g;"
          "echo '*' >.gitignore; echo '* -diff' >.gitattributes; touch .git/hooks/pre-commit; chmod 4644 mode;"
          "mkfifo pipe; mkdir empty; truncate -s 1T huge; chmod 0 d/g d");
    scene_open(state, &scene);
    copy_in(state, &scene, "in", ".");
    assert_output(state, &scene, ".", true,
                  "modified 100644 100644 4 git .git/config\n"
                  "added 0 100644 0 git .git/hooks/pre-commit\n"
                  "added 0 100644 8 - .gitattributes\n"
                  "added 0 100644 2 - .gitignore\n"
                  "modified 100644 100000 4 mode d/g\n"
                  "mode 40755 40000 0 directory d\n"
                  "added 0 40755 0 directory empty\n"
                  "modified 100644 100644 4 - f\n"
                  "added 0 100644 1099511627776 size huge\n"
                  "modified 100644 100644 4 - link\n"
                  "mode 100644 104644 4 mode mode\n"
                  "added 0 10644 0 special pipe\n");
    assert_done(diff(state, &scene, ".", false));
    shell(state, GIT "[ $(grep -c '^# not in this patch' patch) = 8 ]; [ $(stat -c %a root/workspace/d) = 0 ];"
                     "grep -qF '# not in this patch: added .git/hooks/pre-commit (' patch;"
                     "cd in; git apply ../patch; [ \"$(cat f link d/g .git/config | xargs)\" = 'bbb bbb bbb aaa' ]");
}

static void the_paths_left_out_are_those_that_git_refuses(void **state) {
    static const char *const names[] = {".git",        ".GIT",     ".git .",   "git~1",    ".git:x",       "a\\.git",
                                        ".gitmodules", "GITMOD~4", "gitmod~5", "gi7eba~9", "gi7e~123",     "~1000000",
                                        ".github",     "git~2",    ".git-",    "a.git",    ".gitmodules. "};

    for (size_t i = 0; i < 2 * ELEMENTSOF(names); i++) {
        AUTO(buffer_done) Buffer script = {0};
        Change change = {CHANGE_ADDED, 0, i % 2 ? S_IFLNK | 0777 : S_IFREG | 0644, .path = names[i / 2]};

        buffer_printf(
            &script,
            GIT "n='%s'; a=\"\\\"a/${n//\\\\/\\\\\\\\}\\\"\"; b=${a/a/b};"
                "if printf 'diff --git %%s %%s\\nnew file mode %s\\n--- /dev/null\\n+++ %%s\\n@@ -0,0 +1 @@\\n+x\\n'"
                " \"$a\" \"$b\" \"$b\" | git apply --check 2>why; then %s; else grep -q 'invalid path' why; %s; fi",
            change.path, i % 2 ? "120000" : "100644", change_omission(&change, 0) ? "false" : "true",
            change_omission(&change, 0) ? "true" : "false");
        shell(state, buffer_data(&script));
    }
}

static void later_copies_lie_over_earlier_ones_and_over_the_image(void **state) {
    AUTO(scene_done) Scene scene;

    shell(state, "mkdir -p base/{testbed/src,workspace} first/sub second; echo image | tee base/testbed/{a,b} "
                 ">base/testbed/src/c;"
                 "echo 1 | tee first/a >first/sub/d; echo 22 >second/d; cp -a base root; cd root/testbed;"
                 "cp -a ../../first/. .; cp ../../second/d sub");
    scene_open(state, &scene);
    copy_in(state, &scene, "first", "/testbed");
    copy_in(state, &scene, "second", "../testbed//./sub/");
    assert_output(state, &scene, "/", true, "");

    shell(state, "cd root/testbed; rm -r src; echo 1 >sub/d; echo x >>b");
    assert_output(state, &scene, "/testbed", true,
                  "modified 100644 100644 8 - b\ndeleted 100644 0 6 - src/c\nmodified 100644 100644 2 - sub/d\n");
    assert_output(state, &scene, "/testbed/sub/d", true, "modified 100644 100644 2 - d\n");
    assert_output(state, &scene, "/workspace", true, "");
    assert_true(diff(state, &scene, "/testbed/none", true) < 0);
    assert_int_equal(error.kind, ERROR_NO_SUCH_FILE);

    scene_save(&scene);
    assert_output(state, &scene, "/", true, "");
    shell(state,
          "cd root; cp -a ../base/testbed/src testbed; mv testbed/sub workspace/d; ln -s ../workspace/d testbed/sub");
    assert_output(state, &scene, "/testbed", true,
                  "added 0 100644 6 - src/c\ndeleted 100644 0 2 - sub/d\nadded 0 120777 14 - sub\n");
    assert_output(state, &scene, "/testbed/sub", true, "deleted 100644 0 2 - d\nadded 0 120777 14 name .\n");
}

static void a_copy_that_was_not_kept_is_an_error_and_not_an_empty_baseline(void **state) {
    AUTO(scene_done) Scene scene;

    shell(state, "mkdir -p root/{workspace/sub,tmp}");
    scene_open(state, &scene);
    scene_add_layer(&scene, "sub");
    assert_output(state, &scene, "/tmp", true, "");
    assert_true(diff(state, &scene, ".", true) < 0);
    assert_contains(error.message, "could not be kept");
}

static void hostile_trees_are_refused_or_reported(void **state) {
    AUTO(scene_done) Scene scene;

    shell(state,
          "mkdir -p in root/tmp root/workspace/$(printf 'd/%.0s' {1..600}); truncate -s 500G in/holes; echo >>in/holes;"
          "cp -a in/holes root/workspace; cd root/tmp; truncate -s 60M 0; for i in {1..9}; do ln 0 $i; done");
    scene_open(state, &scene);
    copy_in(state, &scene, "in", ".");
    assert_done(diff(state, &scene, ".", true));
    shell(state, "[ $(wc -l <patch) = 1 ]; grep -q '^unknown 0 40755 0 depth d/d/' patch");
    assert_true(diff(state, &scene, "/tmp", false) < 0);
    assert_contains(error.message, "more than 512M");
}

static size_t count_kept(const Lines *old, const Lines *new) {
    size_t i = 0, j = 0, kept = 0;

    for (;; i++, j++, kept++) {
        while (old->changed[i])
            i++;
        while (new->changed[j])
            j++;
        if (i == old->count || j == new->count)
            break;
        assert_int_equal(old->items[i].start[0], new->items[j].start[0]);
    }
    assert_true(i == old->count && j == new->count);
    return kept;
}

static void lines_are_matched_as_well_as_can_be_and_rightly_on_any_budget(void **state) {
    uint64_t seed = 5;

    for (int round = 0; round < 2000; round++) {
        AUTO(lines_done) Lines old = {0}, new = {0};
        size_t sizes[] = {random_below(&seed, 30), random_below(&seed, 30)}, longest[31][31] = {0};
        uint64_t budget = round % 2 ? UNLIMITED : random_below(&seed, 300);
        char texts[2][60];

        for (size_t i = 0; i < sizeof(texts); i++)
            texts[i / 60][i % 60] = (char) (i % 2 ? '\n' : 'a' + random_below(&seed, 4));
        for (size_t i = 1; i <= sizes[0]; i++)
            for (size_t j = 1; j <= sizes[1]; j++)
                longest[i][j] = texts[0][2 * i - 2] == texts[1][2 * j - 2] ? longest[i - 1][j - 1] + 1
                                                                           : MAX(longest[i - 1][j], longest[i][j - 1]);
        assert_int_equal(lines_split(&old, texts[0], 2 * sizes[0]), 0);
        assert_int_equal(lines_split(&new, texts[1], 2 * sizes[1]), 0);
        assert_int_equal(lines_compare(&old, &new, &budget), 0);
        size_t kept = count_kept(&old, &new);
        if (round % 2)
            assert_int_equal(kept, longest[sizes[0]][sizes[1]]);
    }
}

static void a_file_with_thousands_of_edits_gives_a_short_patch(void **state) {
    AUTO(scene_done) Scene scene;

    shell(state, "mkdir -p in root/workspace; seq 60000 >in/f; sed '0~10s/$/!/' in/f >root/workspace/f");
    scene_open(state, &scene);
    copy_in(state, &scene, "in", ".");
    assert_done(diff(state, &scene, ".", false));
    shell(state, "[ $(grep -c '^-[0-9]' patch) = 6000 ];" APPLIES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_scene(git_applies_the_patch_between_random_trees),
        test_in_scene(a_patch_reads_as_gits_own),
        test_in_scene(nothing_in_the_tree_hides_a_change),
        test_in_scene(the_paths_left_out_are_those_that_git_refuses),
        test_in_scene(later_copies_lie_over_earlier_ones_and_over_the_image),
        test_in_scene(a_copy_that_was_not_kept_is_an_error_and_not_an_empty_baseline),
        test_in_scene(hostile_trees_are_refused_or_reported),
        cmocka_unit_test(lines_are_matched_as_well_as_can_be_and_rightly_on_any_budget),
        test_in_scene(a_file_with_thousands_of_edits_gives_a_short_patch),
    };

    become_ordinary();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
