#include "unit/timeline.h"

#include <time.h>

#include "base/quantity.h"

void timeline_book_until(Timeline *timeline, StartStep step, uint64_t then) {
    if (timeline->mark > 0 && then > timeline->mark)
        timeline->usec[step] += then - timeline->mark;
    timeline->mark = MAX(timeline->mark, then);
}

void timeline_book(Timeline *timeline, StartStep step) {
    timeline_book_until(timeline, step, now_usec(CLOCK_MONOTONIC));
}
