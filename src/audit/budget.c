#include "audit/budget.h"

static const struct {
    uint64_t percentage;
    const char *noun;
} portions[PORTION_COUNT] = {
#define X(portion, percentage, noun) [PORTION_##portion] = {percentage, noun},
    BUDGET_PORTIONS(X)
#undef X
};

const char *portion_noun(Portion portion) {
    return portions[portion].noun;
}

static uint64_t part(uint64_t whole, Portion portion) {
    return whole / 100 * portions[portion].percentage + whole % 100 * portions[portion].percentage / 100;
}

bool budget_take(Budget *budget, Portion portion, uint64_t size) {
    __typeof__(budget->of[0]) *used = &budget->of[portion];

    if (portion == PORTION_NONE)
        return true;
    used->is_spent |=
        used->records >= part(budget->records_max, portion) || size > part(budget->bytes_max, portion) - used->bytes;
    if (used->is_spent)
        return false;
    used->records++;
    used->bytes += size;
    return true;
}
