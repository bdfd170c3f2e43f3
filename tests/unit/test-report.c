#include "records.h"

#include "report/dashboard.h"
#include "report/html.h"
#include "report/screen.h"
#include "report/summary.h"

#define HOSTILE "</title></td><script>alert('x')</script>\033]0;t\a\xe2\x80\xae"

typedef struct Story {
    Summary summary;
    Chronicle chronicle;
    Canvas screen;
    Buffer page;
    uint64_t time;
} Story;

static void story_done(Story *story) {
    summary_done(&story->summary);
    chronicle_done(&story->chronicle);
    canvas_done(&story->screen);
    buffer_done(&story->page);
}

static void story_add(Story *story, json_t *record) {
    summary_add(&story->summary, record);
    chronicle_add(&story->chronicle, record);
    json_decref(record);
}
#define TELL(story, ...) story_add(story, record_at((story)->time += 1000, __VA_ARGS__))

static Story story_new(void) {
    Story story = {summary_new(), .screen = {.width = 100}};

    TELL(&story, "start|AUDIT=full|OWNER=al|MEMORY_MAX=1000000|RUNTIME_MAX_USEC=infinity");
    TELL(&story, "command|HANDLE=1|ARGV=make -j2");
    TELL(&story, "exec|HANDLE=1|PROCESS=1|PATH=/usr/bin/make|ARGV=make -j2");
    return story;
}

static const char *show(Story *story) {
    assert_false(story->summary.failed);
    assert_int_equal(screen_paint(story->summary.report, &story->screen), 0);
    assert_int_equal(html_write(story->summary.report, &story->chronicle, &story->page), 0);
    return buffer_data(&story->screen.text);
}

static void assert_fits(const char *text, size_t lines, size_t columns) {
    for (const char *end; *text; text = end + 1) {
        end = strchr(text, '\n');
        AUTO_FREE char *line = strndup(text, (size_t) (end - text));

        assert_in_range(text_columns(line), 0, columns);
        assert_true(lines-- > 0);
    }
}

static void a_build_of_thousands_is_a_few_lines_and_the_odd_file_stands_out(void **state) {
    AUTO(story_done) Story story = story_new();

    for (int i = 1; i <= 2000; i++) {
        TELL(&story, "exec|HANDLE=1|PROCESS=%d|PARENT=1|PATH=/usr/bin/cc|ARGV=cc -c f%d.c", 2 * i, i);
        TELL(&story, "exec|HANDLE=1|PROCESS=%d|PARENT=%d|PATH=/usr/bin/as|ARGV=/usr/bin/as", 2 * i + 1, 2 * i);
        TELL(&story, "file|PROCESS=%d|OPERATION=create|COUNT=1|PATH=/workspace/obj/f%d.o", 2 * i + 1, i);
        TELL(&story, "exec-exit|PROCESS=%d|STATUS=%d", 2 * i, i % 1000 == 0);
    }
    TELL(&story, "file|PROCESS=1|OPERATION=mkdir|PATH=/workspace/obj");
    TELL(&story, "file|PROCESS=1|OPERATION=write|COUNT=3|PATH=/home/task/.bashrc");
    TELL(&story, "connect|PROCESS=2|VERDICT=deny|HOST=no.test|PORT=443|RULE=none matches|MESSAGE=The last word");
    TELL(&story, "command-exit|HANDLE=1|STATUS=2|RESULT=exit|WALL_USEC=3000000");
    TELL(&story, "stop|RESULT=finished|MEMORY_PEAK=950000|RUNTIME_USEC=4000000");

    const char *screen = show(&story);
    assert_fits(screen, 24, 100);
    assert_contains(screen, "Denied: 1 time\n  1×  connect  no.test:443  none matches  cc\nResources\n");
    assert_contains(screen, "■■■■■■■■■■■■■■■■■■■·  95%\n");
    assert_contains(screen, "Programs: 1 command, 4001 programs\n"
                            "     #1  make -j2                    exit 2 after 3s\n"
                            "  2000×    cc -c f1.c  (and others)  2 failed\n"
                            "  2000×      as\n");
    assert_contains(screen, "  /home/task/.bashrc                                      write                    make\n"
                            "  /workspace/obj/**  f1.o f10.o f100.o f1000.o f1001.o …  2000 paths: 2000 create  as\n");
    assert_contains(buffer_data(&story.page), "The last word");
    assert_in_range(story.page.size, 0, 300 * KIB);
}

static void too_much_of_everything_still_fits_and_says_what_is_left_out(void **state) {
    AUTO(story_done) Story story = story_new();

    for (int i = 2; i <= 300; i++) {
        TELL(&story, "command|HANDLE=%d|ARGV=%0300d", i, i);
        TELL(&story, "exec|HANDLE=300|PROCESS=%d|PARENT=%d|PATH=/bin/p%d|ARGV=p%d", i, i - 1, i, i);
        TELL(&story, "file|OPERATION=mkdir|PATH=/d%d/日本語日本語", i);
        TELL(&story, "syscall|VERDICT=deny|PRIORITY=4|SYSCALL=call%d|COUNT=2", i);
        TELL(&story, "connect|VERDICT=allow|HOST=h%d.test|PORT=443|RESULT=closed|BYTES_SENT=%d", i, i == 77 ? 2048 : 0);
        TELL(&story, "secret|SECRET=s%d|RESULT=set", i);
        TELL(&story, "approval|REQUEST=r%d|VERDICT=ask|NOTE=may I", i);
        TELL(&story, "note|MESSAGE=note %d", i);
    }
    TELL(&story, "connect|VERDICT=deny|HOST=::1|PORT=22");
    TELL(&story, "syscall|VERDICT=deny|PRIORITY=6|SYSCALL=clone3|COUNT=1000");

    const char *screen = show(&story);
    assert_fits(screen, 50, 100);
    assert_contains(screen, "Denied: 599 times\n  1×  connect  [::1]:22\n");
    assert_contains(screen, "  and 295 more\n");
    assert_contains(screen, "after 294 earlier commands; only the audit trail has them all");
    assert_contains(screen, "Hosts: sent 2K, received 0B\n  h77.test:443");
    assert_contains(screen, " d104/ …  299 paths: 299 mkdir\n");
    assert_lacks(buffer_data(&story.page), "clone3");
}

static void whatever_a_task_chose_stays_text(void **state) {
    AUTO(story_done) Story story = story_new();

    TELL(&story, "start|NAME=" HOSTILE "|LABEL=" HOSTILE "=" HOSTILE);
    TELL(&story, "command|HANDLE=2|ARGV=" HOSTILE "|MESSAGE=" HOSTILE);
    for (int i = 0; i < 100; i++) {
        TELL(&story, "exec|HANDLE=2|PARENT=1|PROCESS=%d|PATH=" HOSTILE "|ARGV=" HOSTILE "%d", i + 2, i);
        TELL(&story, "file|PROCESS=2|OPERATION=rename|PATH=/<b>%d|TARGET=" HOSTILE "|MESSAGE=" HOSTILE, i);
    }
    TELL(&story, "http|VERDICT=deny|METHOD=" HOSTILE "|HOST=" HOSTILE "|RULE=" HOSTILE "|MESSAGE=" HOSTILE);
    TELL(&story, HOSTILE "|MESSAGE=" HOSTILE);

    story.screen.width = 2000;
    assert_contains(show(&story), "</script>\\x1b]0;t\\x07\\xe2\\x80\\xae");
    assert_null(strpbrk(buffer_data(&story.screen.text), "\033\a"));
    assert_contains(buffer_data(&story.page), "&#60;script&#62;alert(&#39;x&#39;)&#60;/script&#62;\\x1b]0;t");
    assert_lacks(buffer_data(&story.page), "<script");
    assert_lacks(buffer_data(&story.page), "/<b>");
}

static void a_program_cannot_hide_behind_another_name(void **state) {
    AUTO(story_done) Story story = story_new();

    TELL(&story, "exec|HANDLE=1|PROCESS=2|PARENT=1|PATH=/usr/bin/curl|ARGV=cc -c a.c");
    TELL(&story, "exec|HANDLE=1|PROCESS=3|PARENT=1|PATH=/dev/fd/3|EXECUTABLE=/memfd:x|ARGV=ls");
    assert_contains(show(&story), "[curl] cc -c a.c\n");
    assert_contains(buffer_data(&story.screen.text), "[memfd:x] ls\n");
}

static void an_incomplete_trail_says_so(void **state) {
    AUTO(story_done) Story story = story_new();

    TELL(&story, "lost|COUNT=5|REASON=budget");
    TELL(&story, "lost|COUNT=2|REASON=budget");
    TELL(&story, "lost|COUNT=0|REASON=watcher");
    TELL(&story, "lost|COUNT=0|REASON=budget");
    TELL(&story, "gap|COUNT=1|WRITER=gate");
    assert_contains(show(&story), "The trail is incomplete\n"
                                  "  There is no stop record, as after a power cut. The last records may be missing.\n"
                                  "  At least 7 records lost (budget).\n"
                                  "  An unknown number of records lost (watcher).\n"
                                  "  1 record of the gate missing from the journal.\n");
}

static void a_long_connection_counts_once(void **state) {
    AUTO(story_done) Story story = story_new();

    TELL(&story, "connect|VERDICT=allow|HOST=ok.test|PORT=443|RESULT=open");
    TELL(&story, "http|VERDICT=allow|HOST=ok.test|PORT=443");
    TELL(&story, "connect|VERDICT=allow|HOST=ok.test|PORT=443|RESULT=closed|BYTES_SENT=10|BYTES_RECEIVED=2048");
    assert_contains(show(&story), "  ok.test:443  ↑ 10B  ↓ 2K  1 connection, 1 request\n");
}

static void look(Dashboard *dashboard, int runtime, int first_cpu, int second_cpu) {
    json_auto_t *tasks =
        json_pack("[{s:s,s:{s:i,s:i}},{s:s,s:{s:i,s:i}}]", "id", "first", "usage", "runtime_usec", runtime, "cpu_usec",
                  first_cpu, "id", "second", "usage", "runtime_usec", runtime, "cpu_usec", second_cpu);

    assert_int_equal(dashboard_update(dashboard, tasks), 0);
}

static void top_ranks_by_the_latest_rate_and_fits_its_screen(void **state) {
    AUTO(dashboard_done) Dashboard dashboard = {0};
    AUTO(canvas_done) Canvas canvas = {.width = 60};

    look(&dashboard, 1000, 900, 0);
    assert_int_equal(member_number(json_array_get(dashboard.tasks, 0), "cpu_percent"), 90);
    look(&dashboard, 2000, 900, 500);
    assert_string_equal(member_text(json_array_get(dashboard.tasks, 0), "id"), "second");
    assert_int_equal(member_number(json_array_get(dashboard.tasks, 0), "cpu_percent"), 50);

    for (int i = 0; i < 9; i++) {
        json_auto_t *record = record_at(1, "connect|VERDICT=deny|MESSAGE=Denial %d " HOSTILE, i);

        dashboard_add_denial(&dashboard, record);
    }
    dashboard_paint(&dashboard, 8, &canvas);
    assert_fits(buffer_data(&canvas.text), 8, 60);
    assert_contains(buffer_data(&canvas.text), "and 2 more\n");
    assert_contains(buffer_data(&canvas.text), "Denial 8");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_build_of_thousands_is_a_few_lines_and_the_odd_file_stands_out),
        cmocka_unit_test(too_much_of_everything_still_fits_and_says_what_is_left_out),
        cmocka_unit_test(whatever_a_task_chose_stays_text),
        cmocka_unit_test(a_program_cannot_hide_behind_another_name),
        cmocka_unit_test(an_incomplete_trail_says_so),
        cmocka_unit_test(a_long_connection_counts_once),
        cmocka_unit_test(top_ranks_by_the_latest_rate_and_fits_its_screen),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
