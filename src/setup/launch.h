#pragma once

/* The first process of a task, on the host or in a microVM's guest. */

#include "setup/tier.h"

/* Forks the tier's `become` into new namespaces, with its end of the keeper's stream. Gives a pidfd. */
int launch_fork(const Setup *setup, int keeper, int *ret_process, Error *error);
void launch_report(int fd, const Error *error);

/* The end of `finish`, and `become`, where cordon-init runs on this kernel. */
int launch_prepare_init(Setup *setup, Error *error);
int launch_become_init(const Setup *setup, Error *error);
