#pragma once

/* Debian 12's gVisor sends no signals for a terminal: not for Ctrl-C and its like, nor for a new size. Only a member of
 * the session can ask which process group is in the foreground, so init has one there, and rings it through a pipe. */

#include <stddef.h>

/* In a command's process, once its stdin is its controlling terminal. Takes over the pipe's reading end. */
int bell_start(int pipe);
void bell_ring(int pipe, int signal);
/* How much of the input is plain text. If that is none, the first byte has been turned into its signal. */
size_t bell_sift(int pipe, int terminal, const char *input, size_t size);
