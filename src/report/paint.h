#pragma once

/* Lines with colour. The text in them is escaped, so the only control sequences are ours. */

#include <jansson.h>

#include "base/buffer.h"
#include "base/quantity.h"

typedef enum Tone {
    TONE_PLAIN,
    TONE_DIM,
    TONE_STRONG,
    TONE_BAD,
    TONE_WARN,
    TONE_GOOD,
    TONE_NET,
    TONE_FILE,
    TONE_COUNT
} Tone;

/* As classes in HTML. */
extern const char *const tone_names[TONE_COUNT];

typedef struct Canvas {
    Buffer text;
    bool coloured;
    size_t width, column; /* what goes past the width is cut; 0 for none */
} Canvas;

/* Coloured if stdout is a terminal, unless NO_COLOR is set or TERM is dumb. */
Canvas canvas_new(size_t width);
void canvas_done(Canvas *canvas);

void paint(Canvas *canvas, Tone tone, const char *format, ...) PRINTF(3, 4);
/* Goes forward to a column. */
void paint_move(Canvas *canvas, size_t column);
/* In at most that many columns; what is longer is cut with a mark. */
void paint_cell(Canvas *canvas, Tone tone, size_t columns, bool align_right, const char *text);
void paint_newline(Canvas *canvas);
/* Writes it to stdout, and empties it. */
void canvas_print(Canvas *canvas);

/* The most columns that printable text may take. */
size_t text_columns(const char *text);
Tone record_tone(const json_t *record);

/* As the local date and time; the second adds the zone. */
QuantityText timestamp_format(uint64_t usec);
QuantityText timestamp_format_zoned(uint64_t usec);
