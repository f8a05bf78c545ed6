/* SPDX-License-Identifier: MIT */
/*
 * Spooling a recording in file mode that comes through a pipe, as from zcat. Its build-ids and
 * other features lie after its samples, so it cannot be read in one pass.
 */
#pragma once

#include "input/perfdata/byte_source.h"
#include "input/perfdata/problem.h"

/* The copy is also held to half of the free space in /tmp, and to RLIMIT_FSIZE. */
#define UWC_MAX_SPOOL_BYTES ((uint64_t)1 << 40)

/*
 * Copies the pipe, whose window is at the start of the file header, to a temporary file with no
 * name. Returns a descriptor at the start of the copy, or an error that is described in *problem.
 */
int uwc_spool(struct uwc_byte_source *piped, bool big_endian, struct uwc_problem *problem);
