#pragma once

/* A piece of a command's output, as Record=yes keeps it. The bytes are in CORDON_TEXT, escaped and with backslashes
 * doubled, or if that would be longer, in CORDON_DATA as base64. CORDON_TIMING has a word STREAM:USEC:LENGTH for each
 * run of them: 1 for stdout or 2 for stderr, when it came after the command's start, and how long it is. CORDON_OFFSET
 * counts the command's bytes before the piece, so what was cut or lost shows as a jump. */

#include "audit/record.h"

#define RECORDING_FORMAT 1
/* The pieces have a queue and a sequence of their own, so they never crowd out the keeper's other records. */
#define RECORDING_IDENTIFIER "cordon-recorder"
#define PIECE_SIZE_MAX (48 * KIB)
#define PIECE_RUNS_MAX 256

typedef struct Run {
    int stream;
    uint64_t usec, length;
} Run;

typedef struct Piece {
    Buffer data;
    Run runs[PIECE_RUNS_MAX];
    size_t run_count;
} Piece;

/* Leaves an empty Piece. */
void piece_done(Piece *piece);
/* Returns how many of the bytes it had room for. */
size_t piece_add(Piece *piece, int stream, uint64_t usec, const char *data, size_t size);
/* Adds its fields to a record. */
void piece_write(const Piece *piece, Record *record);
/* From the values of those fields, into an empty Piece. -EBADMSG if they do not agree. */
int piece_read(Piece *piece, const char *timing, const char *text, const char *data);
