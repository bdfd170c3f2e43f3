#pragma once

/* A standby is a task that is built ahead and waits in a pool. An order's spec has two parts: its *claim*, which a
 * standby can still take, and its *shape*, which is built in. A field that is not named here is part of the shape, so
 * an order never gets a standby that lacks something. */

#include "unit/layout.h"

bool spec_is_standby(const Message *spec);

/* Whether the order is of a kind that is built ahead, in a profile that wants that. */
bool standby_suits(const Message *order);
/* Orders can share a pool if these bytes are equal. */
Draft standby_shape(const Message *order);
Draft standby_claim(const Message *order);

/* Adds to a spec that has its ID: a shape, and placeholders that no other task has. */
int standby_add_shape(Draft *spec, const Message *shape, Error *error);
/* The spec of a standby that has taken a claim. */
int standby_merge(const Message *standby, const Message *claim, Spec *ret);
