#pragma once

/* The report as one page that needs nothing else. It has no script, and its policy lets a browser load nothing and
 * apply only its own style sheet. What a task chose is only ever the text of an element, never an attribute. */

#include "report/chronicle.h"

int html_write(const json_t *report, const Chronicle *chronicle, Buffer *page);
/* Appends text so that it stays text. */
void html_append(Buffer *page, const char *text);
