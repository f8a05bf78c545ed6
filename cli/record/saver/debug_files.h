/* SPDX-License-Identifier: MIT */
/* Finds the debug files that should be saved with a binary. */
#pragma once

#include "cli/record/saver/binary.h"
#include "cli/record/saver/roots.h"

/* The store's search, without a store and without servers. Any thread may use it. */
struct debug_search {
	struct unwcore_store_options no_servers;
	struct uwc_debuginfod *debuginfod;
	/* Takes over each file that is found. */
	void (*take)(void *context, const struct unwcore_module_id *id, struct process_root *root,
		     struct uwc_elf *file);
	void *context;
};

/* Set `take` and `context` first, and zero the rest. */
void debug_search_init(struct debug_search *search);
void debug_search_clear(struct debug_search *search);
/* Seeks the separate debug file and the dwz file of the open `file`, under the root. */
void debug_search_run(struct debug_search *search, const struct recorded_binary *binary,
		      struct process_root *root, const struct uwc_elf *file);
