/* SPDX-License-Identifier: MIT */
/* Limits how many descriptors the saver keeps open for long, so that the replay has enough. */
#pragma once

#include <stdbool.h>

/* Whether it may keep another. If so, that counts as taken. Any thread. */
bool reserve_descriptor(void);
void release_descriptor(void);
