/* Sources of images, and the layers that come of them. fsck.erofs, which shares no code with cordon, reads those back.
 */

#include <sys/stat.h>

#include "archives.h"
#include "conversion.h"
#include "convert/channel.h"
#include "convert/layer.h"

/* image NAME LAYER...: an OCI layout. $SETTINGS and $ARCHITECTURE go into its configuration. */
#define TOOLS \
    "sum() { sha256sum <$1 | cut -c-64; }\n" \
    "blob() { cp $2 $1/blobs/sha256/$(sum $2); echo '{\"digest\": \"sha256:'$(sum $2)'\"'$3'}'; }\n" \
    "list() { local IFS=,; echo \"[$*]\"; }\n" \
    "image() {\n" \
    "    local to=$1 layers=() sums=(); shift; mkdir -p $to/blobs/sha256; echo {} >$to/oci-layout\n" \
    "    for f; do layers+=(\"$(blob $to $f)\"); gzip -dcf $f >plain; sums+=('\"sha256:'$(sum plain)'\"'); done\n" \
    "    echo '{\"architecture\": \"'$ARCHITECTURE'\", \"config\": {'$SETTINGS'}, \"rootfs\": {\"diff_ids\":' \\\n" \
    "        $(list ${sums[@]}) }} >config\n" \
    "    echo '{\"config\":' $(blob $to config) ', \"layers\":' $(list \"${layers[@]}\") } >manifest\n" \
    "    echo '{\"manifests\": [' $(blob $to manifest) ]} >$to/index.json\n" \
    "}\n" \
    "tagged() { blob $1 manifest ',\"annotations\":{\"org.opencontainers.image.ref.name\":\"'$2'\"}'; }\n" \
    "mkdir -p one two; echo 1 >one/a; echo 2 >two/b; tar cf one.tar -C one a; tar czf two.tgz -C two b\n"

static int convert(void **state, const char *name, Conversion *conversion) {
    return conversion_run(conversion, open(path_in(state, name).text, O_RDONLY | O_CLOEXEC));
}

static Name digest_of(void **state, const char *name, const char *tag) {
    AUTO(conversion_done) Conversion conversion = {tag};

    if (convert(state, name, &conversion) < 0)
        fail_msg("%s: %s", name, conversion.error.message);
    return name_format("%s", message_text(&conversion.manifest, FIELD_IMAGE_DIGEST));
}

static void assert_refused(int source, const char *cause) {
    AUTO(conversion_done) Conversion conversion = {0};

    assert_true(source >= 0);
    assert_true(conversion_run(&conversion, source) < 0);
    assert_contains(conversion.error.message, cause);
}

static void assert_made_and_refused(void **state, const char *script, const char *cause) {
    AUTO(buffer_done) Buffer text = {0};

    buffer_printf(&text, "rm -rf ./*\n%s%s\n[ -e source ] || tar cf source -C i .", TOOLS, script);
    shell(state, buffer_data(&text));
    assert_refused(open(path_in(state, "source").text, O_RDONLY | O_CLOEXEC), cause);
}

/* Leaves the last layer as the file "layer". */
static void keep_layer(void **state, const Conversion *conversion) {
    shell(state,
          name_format("cat /dev/fd/%d >layer; fsck.erofs layer", conversion->files[conversion->file_count - 1]).text);
}

static void a_tree_comes_back_as_it_was(void **state) {
    AUTO(conversion_done) Conversion conversion = {0};
    uint64_t seed = 7;

    shell(state,
          "mkdir -p in/many in/a/b/c in/empty; cd in; ln -s $(printf %04090d 0) long; ln -s a/b short; echo é >é\n"
          "echo - >'#first'; for i in $(seq 700); do : >many/$(printf %0$((i % 255 + 1))d $i); done\n"
          "truncate -s 5M holes; echo x | dd of=holes bs=1 seek=1M conv=notrunc status=none; chmod 751 a é");
    for (int i = 0; i < 150; i++) {
        AUTO(buffer_done) Buffer data = {0};
        /* Around the edges of a block and of a stretch. */
        size_t size = random_below(&seed, i % 3 ? 4 : 70) * 4 * KIB +
                      (i % 2 ? random_below(&seed, 3) : 4096 - random_below(&seed, 99));

        while (data.size < size)
            if (random_below(&seed, 2))
                random_bytes(&seed, &data, random_below(&seed, i % 5 ? 3000 : 300000));
            else
                buffer_printf(&data, "%*d", (int) random_below(&seed, 9000), i);
        assert_int_equal(
            file_create(AT_FDCWD, path_in(state, name_format("in/%d", i).text).text, 0644, buffer_data(&data), size),
            0);
    }
    shell(state, "tar cSf source --format=pax -C in .");

    assert_int_equal(convert(state, "source", &conversion), 0);
    keep_layer(state, &conversion);
    shell(state,
          "fsck.erofs --extract=out --preserve layer; diff -r --no-dereference in out\n"
          "facts() { (cd $1; find . -mindepth 1 -printf '%p %m %Ts\n' | sort); }; diff <(facts in) <(facts out)\n"
          "test $(stat -c %s layer) -lt $(($(du -sb in | cut -f1) - 5000000))");
}

static void every_form_of_an_image_has_the_same_digest(void **state) {
    static const char *const forms[] = {"oci.tgz", "oci.txz", "oci.tbz", "docker", "linked", "dir", "nested"};

    shell(state, TOOLS
          "SETTINGS='\"Env\": [\"A:b=c d\"], \"WorkingDir\": \"/w\"'; image i one.tar two.tgz\n"
          "tar cf oci -C i .; gzip <oci >oci.tgz; xz <oci >oci.txz; bzip2 <oci >oci.tbz\n"
          "x=$(sum one.tar); mkdir -p d/$x d/0; cp one.tar d/$x/layer.tar; cp two.tgz d/; cp config d/c\n"
          "printf '\\xef\\xbb\\xbf[{\"Config\": \"c\", \"Layers\": [\"%s/layer.tar\", \"two.tgz\"]}]\r\n' $x "
          "    >d/manifest.json; tar cf docker -C d $x two.tgz c manifest.json\n"
          "ln -s ../$x/layer.tar d/0/; sed -i s/$x/0/ d/manifest.json; tar cf linked -C d $x .\n"
          "mkdir s; cp i/blobs/sha256/* s; cp manifest s/manifest.json; tar cf dir -C s .\n"
          "echo '{\"manifests\": [{\"digest\": \"\", \"platform\": {\"os\": \"unknown\"}},' $(blob i manifest) ]} >n\n"
          "echo '{\"manifests\": [' $(blob i n) ]} >i/index.json; tar cf nested -C i .");
    AUTO(conversion_done) Conversion conversion = {0};
    assert_int_equal(convert(state, "oci", &conversion), 0);
    assert_int_equal(conversion.file_count, 2);
    assert_string_equal(message_text(&conversion.manifest, FIELD_IMAGE_ENVIRONMENT), "A:b=c d");
    assert_string_equal(message_text(&conversion.manifest, FIELD_IMAGE_DIRECTORY), "/w");

    for (size_t i = 0; i < ELEMENTSOF(forms); i++)
        assert_string_equal(digest_of(state, forms[i], NULL).text,
                            message_text(&conversion.manifest, FIELD_IMAGE_DIGEST));
}

static void a_tag_chooses_among_images(void **state) {
    shell(state, TOOLS "image i one.tar; a=$(tagged i v1); tar cf first -C i .; image i two.tgz; b=$(tagged i app:v2)\n"
                       "tar cf second -C i .; echo '{\"manifests\": [' $a, $b ]} >i/index.json; tar cf both -C i .");
    assert_string_equal(digest_of(state, "both", "v1").text, digest_of(state, "first", NULL).text);
    assert_string_equal(digest_of(state, "both", "v2").text, digest_of(state, "second", NULL).text);
    assert_string_not_equal(digest_of(state, "both", "v1").text, digest_of(state, "both", "app:v2").text);
    assert_refused(open(path_in(state, "both").text, O_RDONLY), "Its tags: v1 app:v2");

    AUTO(conversion_done) Conversion conversion = {"2"};
    assert_true(convert(state, "both", &conversion) < 0);
    assert_contains(conversion.error.message, "no image tagged 2");
}

static void a_bad_image_is_refused_with_its_cause(void **state) {
    static const char *const cases[][2] = {
        {": >source", "not a whole tar archive"},
        {"seq 1000 >source", "not a whole tar archive"},
        {"tar cf source -T /dev/null", "it is empty"},
        {"head -c 1024 one.tar >source", "not a whole tar archive"},
        {"head -c -6 two.tgz >source", "not a whole tar archive"},
        {"image i one.tar; tar c -C i . | head -c 8000 >source", "not a whole tar archive"},
        {"head -c 513 one.tar >cut; image i cut", "layer 1 of 1: not a whole tar archive"},
        {"image i one.tar; cp two.tgz i/blobs/sha256/$(sum one.tar)", "layer 1 of 1: it has the digest"},
        {"image i one.tar; echo >>i/blobs/sha256/$(sum config)", "configuration has the digest"},
        {"image i one.tar; echo >>i/blobs/sha256/$(sum manifest)", "manifest has the digest"},
        {"image i one.tar; cp config i/c; cp two.tgz i/l; echo '[{\"Config\": \"c\", \"Layers\": [\"l\"]}]' "
         ">i/manifest.json\n"
         "tar cf source -C i manifest.json c l",
         "its contents have the digest"},
        {"image i one.tar; f=i/blobs/sha256/$(sum one.tar); ln -sf $PWD/one.tar $f", "the image lacks"},
        {"image i one.tar; echo '{\"manifests\": [{\"digest\": \"sha256:../../x\"}]}' >i/index.json", "not a SHA-256"},
        {"image i one.tar; echo { >i/index.json", "index.json is not JSON"},
        {"image i one.tar; truncate -s 5M i/index.json", "larger than 4M"},
        {"image i one.tar; rm i/index.json", "has no index.json"},
        {"image i one.tar; touch i/README; tar cf source -C i README oci-layout", "other files come before it"},
        {"image i", "has no layers"},
        {"image i one.tar; l=$(blob i one.tar); echo \"{\\\"layers\\\": [$(yes $l, | head -n 128) $l]}\" "
         ">i/manifest.json",
         "more than 128 layers"},
        {"ARCHITECTURE=vax; image i one.tar", "/vax, and this host is"},
        {"SETTINGS='\"WorkingDir\": \"/a/../..\"'; image i one.tar", "WorkingDir"},
        {"SETTINGS='\"Env\": [\"A\"]'; image i one.tar", "Env"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        assert_made_and_refused(state, cases[i][0], cases[i][1]);
}

static void an_entry_that_points_outside_is_refused(void **state) {
    char deep[2 * (LAYER_DEPTH_MAX + 1) + 1] = "";

    assert_refused(ARCHIVE({"../a", S_IFREG | 0644, ""}), "points outside");
    assert_refused(ARCHIVE({"a/../../b", S_IFDIR | 0755}), "points outside");
    assert_refused(ARCHIVE({"/etc/a", S_IFREG | 0644, ""}), "points outside");
    assert_refused(ARCHIVE({"a", 0, "../etc/shadow"}), "points outside");
    assert_refused(ARCHIVE({"a", 0, "etc/shadow"}), "not a file of the same layer");
    assert_refused(ARCHIVE({"a", S_IFDIR | 0755}, {"a/b", 0, "a"}), "not a file of the same layer");
    assert_refused(ARCHIVE({"a", S_IFLNK | 0777, "/etc"}, {"a/b", S_IFREG | 0644, ""}), "through a symbolic link");
    assert_refused(ARCHIVE({"a", S_IFREG | 0644, ""}, {"a/b", S_IFREG | 0644, ""}), "below a file");
    assert_refused(ARCHIVE({"a", S_IFREG | 0644, ""}, {".", S_IFLNK | 0777, "/"}), "is the root");
    for (size_t i = 0; i + 1 < sizeof(deep); i++)
        deep[i] = i % 2 ? '/' : 'd';
    assert_refused(ARCHIVE({deep, S_IFDIR | 0755}), "512 directories deep");
}

static void privilege_is_left_out_and_later_entries_win(void **state) {
    AUTO(conversion_done) Conversion conversion = {0};

    assert_int_equal(
        conversion_run(&conversion,
                       ARCHIVE({"setuid", S_IFREG | 06755, "1"}, {"disk", S_IFBLK | 0666}, {"fifo", S_IFIFO | 0666},
                               {"shut", S_IFDIR | 02555}, {"shadow", S_IFREG, "old"}, {"link", 0, "shadow"},
                               {"shadow", S_IFREG, "new"}, {"twin", 0, "shadow"}, {".wh.plain", S_IFREG | 0644, ""})),
        0);
    keep_layer(state, &conversion);
    shell(
        state,
        "fsck.erofs --extract=out --preserve-perms layer; cd out; test $(cat link shadow twin) = oldnewnew\n"
        "test \"$(stat -c %n:%a .wh.* * | xargs)\" = '.wh.plain:644 link:400 setuid:755 shadow:400 shut:755 twin:400'\n"
        "dump.erofs --path=/twin ../layer | grep -q 'Links: 2'; dump.erofs --path=/link ../layer | grep -q 'Uid: 0'");
}

static void whiteouts_become_those_of_overlayfs(void **state) {
    AUTO(conversion_done) Conversion conversion = {.as_layer = true};

    assert_int_equal(conversion_run(&conversion, ARCHIVE({"/.wh.gone", S_IFREG, "text"}, {"back/a", S_IFREG, ""},
                                                         {".wh.back", S_IFREG, ""}, {"new/.wh.moot", S_IFREG, ""},
                                                         {"new/.wh..wh..opq", S_IFREG, ""}, {"merged/a", S_IFREG, ""})),
                     0);
    keep_layer(state, &conversion);
    shell(state,
          "has() { dump.erofs --path=$1 layer 2>&1 | grep -q \"$2\"; }\n"
          "has /gone 'char dev'; has /back 'Xattr size: 32'; has /new 'Xattr size: 32'; has /merged 'Xattr size: 0'\n"
          "has /back/a 'regular file'; if has /new/moot Links; then false; fi");
    assert_true(conversion_run(&conversion, ARCHIVE({"a/.wh...", S_IFREG, ""})) < 0);
}

static void an_opaque_root_hides_the_layers_below_and_a_layer_may_end_early(void **state) {
    shell(state, TOOLS "touch two/.wh..wh..opq; tar c -C two .wh..wh..opq b | head -c 1026 >top\n"
                       "image i one.tar top; tar cf both -C i .; image j top; tar cf alone -C j .");
    assert_string_equal(digest_of(state, "both", NULL).text, digest_of(state, "alone", NULL).text);
}

static void sizes_are_limited(void **state) {
    AUTO(conversion_done) Conversion conversion = {.room = 64 * KIB};
    AUTO_CLOSE int channel = memfd_create("channel", MFD_CLOEXEC);

    shell(state, TOOLS "head -c 99k /dev/urandom >one/a; tar cf root -C one a; image i root; tar czf image -C i .");
    for (int i = 0; i < 2; i++) {
        assert_true(convert(state, i ? "root" : "image", &conversion) < 0);
        assert_int_equal(conversion.error.kind, ERROR_QUOTA_EXCEEDED);
    }

    Draft draft = draft_new(MESSAGE_IMAGE_ENTRY, 0);
    draft_number(&draft, FIELD_SIZE, IMAGE_UNPACKED_MAX + 1);
    assert_int_equal(channel_send(channel, &draft, &conversion.error), 0);
    assert_true(conversion_build(&conversion, channel) < 0);
    assert_contains(conversion.error.message, "larger than 128G");
}

static void entries_are_limited(void **state) {
    AUTO_CLOSE int file = memfd_create("layer", MFD_CLOEXEC);
    AUTO(layer_freep) Layer *layer = layer_new(file, MIB);
    size_t count = 0;
    Error error;

    while (layer_add(layer, &(Entry){"d", S_IFDIR}, &error) >= 0)
        count++;
    assert_int_equal(count, LAYER_ENTRIES_MAX);
    assert_int_equal(error.kind, ERROR_LIMIT_EXCEEDED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_directory(a_tree_comes_back_as_it_was),
        test_in_directory(every_form_of_an_image_has_the_same_digest),
        test_in_directory(a_tag_chooses_among_images),
        test_in_directory(a_bad_image_is_refused_with_its_cause),
        cmocka_unit_test(an_entry_that_points_outside_is_refused),
        test_in_directory(privilege_is_left_out_and_later_entries_win),
        test_in_directory(whiteouts_become_those_of_overlayfs),
        test_in_directory(an_opaque_root_hides_the_layers_below_and_a_layer_may_end_early),
        test_in_directory(sizes_are_limited),
        cmocka_unit_test(entries_are_limited),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
