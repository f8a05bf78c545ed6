/* SPDX-License-Identifier: MIT */
/*
 * The store's own structures. Locks are taken in the order module, contents, store; the evictor
 * only tries the contents' lock. No struct here is freed before the store is.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/arena.h"
#include "base/map.h"
#include "store/module.h"

#define UWC_ROLES 2

/* Everything with one build-id; or, where there is none, one module. Guarded by the store. */
struct uwc_link {
	const uint8_t *build_id;
	uint32_t build_id_size;
	unwcore_module *modules;
	struct uwc_contents *contents; /* one for each file: stripped and full ones share an id */
	struct uwc_supply *supplied[UWC_ROLES];
};

struct uwc_contents {
	struct uwc_binary binary;
	pthread_mutex_t lock;
	bool loaded;
	bool debug_searched;
	struct uwc_elf *debug;
	size_t own_bytes; /* of the files and segments */
	size_t charged_bytes;
	unsigned charged_files;
	atomic_uint_fast64_t last_used;
	atomic_uint readers; /* of the file, without the lock; it stays open for them */

	/* Guarded by the store. */
	uint64_t file_size;
	struct uwc_contents *next_in_link;
	size_t loaded_index;
};

struct unwcore_module {
	struct uwc_identity identity;
	struct uwc_link *link;
	unwcore_module *next_in_link;
	_Atomic(struct uwc_contents *) contents;

	pthread_mutex_t lock; /* held through the search, and guards what follows */
	int status;	      /* of the last search; a failed one is not repeated */
	char *problem;
	struct uwc_link *found;	       /* of the first file found, which later ones have to match */
	struct uwc_contents *unshared; /* for when there is no file, or it has no build-id */
};

struct unwcore_store {
	struct unwcore_store_options options;
	struct uwc_finder *finder;
	atomic_uint generation; /* changes when cached answers may have become stale */

	pthread_mutex_t lock;
	struct uwc_arena arena;
	struct uwc_map links; /* by XXH3 of the build-id, or else of the path */
	uint32_t module_count;
	struct uwc_contents **loaded;
	size_t loaded_count;
	size_t loaded_capacity;

	atomic_uint_fast64_t counters[UWC_COUNTER_COUNT];
	atomic_uint_fast64_t bytes;
	atomic_uint_fast64_t peak_bytes;
	atomic_uint_fast64_t untrimmed_bytes; /* evicted since pages were last given back */
	atomic_uint open_files;
};

void uwc_mutex_init(pthread_mutex_t *mutex);
/* Replaces *text, unless NULL, by a copy that lasts as long as the store, which must be locked. */
bool uwc_store_own_string(unwcore_store *store, const char **text);
/* The link of a build-id, or NULL if out of memory. The store must be locked. */
struct uwc_link *uwc_store_link(unwcore_store *store, const uint8_t *build_id, uint32_t size);

/* Each of these needs the contents locked. Loading takes over `file`, which may be NULL. */
int uwc_contents_load(struct uwc_contents *contents, unwcore_module *module, struct uwc_elf *file);
void uwc_contents_drop(unwcore_store *store, struct uwc_contents *contents);

/* Opens the file that the caller supplied for this role: 0, or an enum unwcore_error. */
int uwc_supply_open(unwcore_module *module, uint32_t role, struct uwc_elf **file);
void uwc_supply_unref(void *supply);

/* Fills the segments, the entry point and the architecture from the binary's file. */
int uwc_binary_read_layout(struct uwc_binary *binary);
/* Roughly what libelf holds for a file before any section is read. */
size_t uwc_elf_bytes(const struct uwc_elf *file);
