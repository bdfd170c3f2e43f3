#pragma once

/* "cordonctl --complete WORD...", on which the shells' completion rests, so that it cannot drift from the tables. The
 * last word is the one that is being typed. Prints what it may become, one a line, with a tab before any description.
 * The lines ":files", ":hosts" and ":users" leave those to the shell. */

#include "ctl/verb.h"

void complete(const Verb *verbs, char *const *words);
