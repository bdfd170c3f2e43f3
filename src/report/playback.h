#pragma once

/* Puts each command's output together again from a task's command, recording and command-exit records, and says where
 * some of it is not there. */

#include "audit/recording.h"
#include "report/paint.h"

typedef enum CueKind {
    CUE_COMMAND,
    CUE_OUTPUT,
    CUE_NOTICE,
    CUE_EXIT
} CueKind;

typedef struct Cue {
    CueKind kind;
    const json_t *record; /* the command's, the piece's or the exit's */
    Run run;              /* of output */
    const char *data;     /* the bytes of output, or the sentence of a notice */
} Cue;

typedef void CueHandler(const Cue *cue, void *userdata);

/* `commands` is an object, empty at first. Other records change nothing. */
int playback_add(json_t *commands, const json_t *record);
/* One command after another. */
int playback_run(const json_t *commands, CueHandler *handler, void *userdata);

/* Output as lines that are safe on a terminal, each behind a margin, so that none can pass for one of ours. */
typedef struct Transcript {
    Canvas canvas;
    Buffer held; /* the start of a character, or of CRLF */
    int stream;  /* of the line that is open, or 0 */
} Transcript;

void transcript_add(Transcript *transcript, int stream, const char *data, size_t size);
void transcript_end_line(Transcript *transcript);
void transcript_done(Transcript *transcript);
