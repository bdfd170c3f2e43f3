#pragma once

/* Extended attributes. Those of the "user" namespace are kept; ACLs are not, since they name the users of one task. */

#include <archive.h>
#include <archive_entry.h>
#include <stdbool.h>

bool attributes_exist(int fd);
/* Adds those of an open file to an entry. */
int attributes_read(int fd, struct archive_entry *entry);
int attributes_write(int fd, struct archive_entry *entry);
/* Removes all that we may, ACLs too. */
void attributes_clear(int fd);
