/* SPDX-License-Identifier: MIT */
/* The ELF files of a recording: each is held open until it has been copied to the cache. */
#pragma once

#include "cli/record/saver/cache.h"
#include "cli/record/saver/mapped_file.h"
#include "cli/record/saver/roots.h"

struct binary_saver *binaries_new(struct saver_cache *cache);
/* Copies files as they come, and returns once binaries_end() was called and none is left. */
void binaries_run(struct binary_saver *binaries);
void binaries_end(struct binary_saver *binaries);
void binaries_free(struct binary_saver *binaries);

/* Fills in a missing build-id. False if the mapping is of no ELF file that can be had. */
bool binaries_note_file(struct binary_saver *binaries, struct process_root *root,
			struct mapped_file *mapping);
void binaries_note_vdso(struct binary_saver *binaries, struct mapped_file *mapping);
/* As the store's `find`. Any thread. */
int binaries_find(struct binary_saver *binaries, const struct unwcore_module_id *id, uint32_t role,
		  struct unwcore_file *given);
