/* SPDX-License-Identifier: MIT */
/* The library's warnings: each is said once, and in the summary if there is going to be one. */
#pragma once

#include "base/text.h"

/* Any thread. */
void warn_of(const char *message);
/* From now on, warnings are kept for warnings_take(). */
void warnings_defer(void);
/* Drops the warning about a module whose problem is reported otherwise. */
void warnings_forget(const char *path, const char *problem);
/*
 * Appends the kept warnings as indented lines, in an order that does not depend on threads. Later
 * ones are printed at once.
 */
void warnings_take(struct uwc_text *text);
