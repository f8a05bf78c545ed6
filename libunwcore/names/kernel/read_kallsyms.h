/* SPDX-License-Identifier: MIT */
/* Reading /proc/kallsyms as people save it, a System.map, or the output of nm. */
#pragma once

#include "names/kernel/kallsyms.h"

/*
 * Fills an empty table. *problem is NULL, or a static sentence on why names are missing. False if
 * out of memory.
 */
bool uwc_kallsyms_read(struct uwc_kallsyms *table, struct uwc_account *account, int fd,
		       const char **problem);
