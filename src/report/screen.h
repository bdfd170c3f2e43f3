#pragma once

#include "report/paint.h"

/* Paints a summary's report in the canvas's width, and in about the lines of one screen. */
int screen_paint(const json_t *report, Canvas *canvas);
