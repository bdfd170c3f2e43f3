#pragma once

/* Tells what kind of source it has, and sends the builder its layers: see channel.h. */

#include "wire/message.h"

/* The order may have a SOURCE_TAG; AS_LAYER, if the source is one layer; and the SIZE that the spool may take. The last
 * message says how it went. */
void reader_run(int source, int spool, const Message *order, int out);
