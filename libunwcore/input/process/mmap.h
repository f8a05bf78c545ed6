/* SPDX-License-Identifier: MIT */
/* The parts of uwc_tasks_mmap(). Those that return an int return 0 or an enum unwcore_error. */
#pragma once

#include "input/process/tasks.h"

static inline struct uwc_range_entry uwc_mmap_range(const struct uwc_mmap *map)
{
	return (struct uwc_range_entry){
		.start = map->start,
		.end = map->start + UWC_MIN(map->length, UINT64_MAX - map->start),
	};
}

static inline bool uwc_mmap_name_has(const struct uwc_mmap *map, const char *part)
{
	return memmem(map->name, map->name_length, part, strlen(part));
}

static inline bool uwc_mmap_name_ends(const struct uwc_mmap *map, const char *suffix)
{
	size_t length = strlen(suffix);

	return map->name_length >= length &&
	       memcmp(map->name + map->name_length - length, suffix, length) == 0;
}

/* Whether the file is named like a shared library, as in libz.so and libz.so.1. */
static inline bool uwc_mmap_is_named_so(const struct uwc_mmap *map)
{
	return uwc_mmap_name_ends(map, ".so") || uwc_mmap_name_has(map, ".so.") ||
	       uwc_mmap_name_ends(map, ".so (deleted)");
}

/* ---- containers.c ---- */

/*
 * For code that is mapped from a file that is no ELF file: changes the entry to the library within
 * an archive, or sets its dso to NULL for precompiled .NET code.
 */
int uwc_look_into_file(struct uwc_tasks *tasks, struct uwc_process *process,
		       const struct uwc_mmap *map, struct uwc_range_entry *entry);

/* ---- moved_text.c. `file` is the mapping's, or has no path if the mapping is anonymous. ---- */

/* Before a mapping is applied: notes the text that it replaces with a copy. */
int uwc_moved_text_note(struct uwc_tasks *tasks, struct uwc_process *process,
			const struct uwc_mmap *map, const struct uwc_dso_key *file);
/* After it is applied: gives any such text back to its file. */
int uwc_moved_text_restore(struct uwc_tasks *tasks, struct uwc_process *process,
			   const struct uwc_mmap *map, const struct uwc_dso_key *file);
