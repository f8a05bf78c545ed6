/* SPDX-License-Identifier: MIT */
/*
 * The store's own structures. None of them is freed before the store is.
 *
 *     module --.
 *     module --+--> contents --+--> the view for unwinding: a lock and a binary
 *     module --'               '--> the view for naming:    a lock and a binary
 *
 * A module is an identity. Modules whose files are alike share their contents, which are loaded on
 * first use and may be evicted. The two views read one open file, but each builds its own parts
 * under its own lock. So unwinding never waits while DWARF is parsed or a debug file is fetched.
 *
 * Locks are taken in this order: view for naming, module, view for unwinding, store. Whoever needs
 * them in another order only tries them.
 */
#pragma once

#include <pthread.h>

#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"
#include "store/lock.h"
#include "store/module.h"

#define UWC_ROLES 2

/* Everything with one build-id; or, where there is none, one module. Guarded by the store. */
struct uwc_build {
	const uint8_t *build_id;
	uint32_t build_id_size;
	unwcore_module *modules;
	struct uwc_contents *contents; /* one for each file: stripped and full ones share an id */
	struct uwc_supply *supplied[UWC_ROLES];
};

struct uwc_view {
	struct uwc_binary binary;
	pthread_mutex_t lock;
	struct uwc_contents *contents;
	unwcore_module *module; /* through which it is locked; NULL while the view is closed */
	size_t charged_bytes;
	unsigned charged_files;
};

struct uwc_contents {
	struct uwc_view unwinding;
	struct uwc_view naming;
	/* Set under the lock for unwinding, and cleared under both. */
	atomic_bool is_loaded;
	atomic_uint_fast64_t last_used;
	atomic_uint readers; /* of the file, without a lock; it stays open for them */

	unwcore_module *loader; /* whose file is open */
	/* Of the debug file that was last opened, or 0. It outlasts evictions. */
	atomic_uint_fast64_t debug_file_size;

	/* Guarded by the store. */
	uint64_t file_size;
	/* The size of the debug file is found only once another module may share the contents. */
	bool knows_debug_size;
	uint64_t debug_size;
	unwcore_module *first_module;
	const char *first_path; /* at which that module's file was found */
	struct uwc_contents *next_in_build;
};

struct unwcore_module {
	struct uwc_identity identity;
	struct uwc_build *build;
	unwcore_module *next_in_build;
	_Atomic(struct uwc_contents *) contents;
	_Atomic(const char *) doubt;
	_Atomic(const unwcore_module *) measured_kernel;
	_Atomic int32_t live_pid;

	pthread_mutex_t lock; /* held through the search, and guards what follows */
	int status;	      /* of the last search; a failed one is not repeated */
	char *problem;
	struct uwc_build *found;       /* of the first file found, which later ones have to match */
	struct uwc_file_stamp stamp;   /* of that file, if it has no build-id to go by */
	struct uwc_contents *unshared; /* for when there is no file, or it has no build-id */
};

struct unwcore_store {
	struct unwcore_store_options options;
	struct uwc_finder finder;
	atomic_uint generation; /* changes when cached answers may have become stale */

	pthread_mutex_t lock;
	struct uwc_arena arena;
	struct uwc_map builds; /* by XXH3 of the build-id, or else of the path */
	uint32_t module_count;
	UWC_ARRAY(struct uwc_contents *) loaded;

	struct uwc_binary_counters counters;
	atomic_uint_fast64_t loads;
	atomic_uint_fast64_t evictions;
	atomic_uint_fast64_t bytes;
	atomic_uint_fast64_t peak_bytes;
	atomic_uint_fast64_t untrimmed_bytes; /* evicted since pages were last given back */
	atomic_uint open_files;
};

void uwc_mutex_init(pthread_mutex_t *mutex);
/* Replaces *text, unless it is NULL, by a copy. False if out of memory. */
bool uwc_own_string(struct uwc_arena *arena, const char **text);
/* The build of this identity, or NULL if out of memory. The store must be locked. */
struct uwc_build *uwc_store_build(unwcore_store *store, const struct unwcore_module_id *id);

/* The contents for a module's file, which is NULL if it has none. NULL if out of memory. */
struct uwc_contents *uwc_contents_for(unwcore_module *module, const struct uwc_elf *file);
void uwc_contents_destroy(struct uwc_contents *contents);
/* Takes over `file`. Needs the lock for unwinding. This and the next are false if out of memory. */
bool uwc_contents_load(struct uwc_contents *contents, unwcore_module *module, struct uwc_elf *file);
/* Opens the view for naming of loaded contents, and needs its lock. */
bool uwc_contents_open_naming(struct uwc_contents *contents, unwcore_module *module);
/* Needs both locks. */
void uwc_contents_drop(unwcore_store *store, struct uwc_contents *contents);

/* Brings the store's totals up to date with a locked view. */
void uwc_budget_charge(unwcore_store *store, struct uwc_view *view);
/* Evicts these contents unless they are busy. Needs no view locked. */
void uwc_budget_try_evict(unwcore_store *store, struct uwc_contents *contents);
/* Evicts idle contents until the totals are within the limits. Needs no view locked. */
void uwc_budget_enforce(unwcore_store *store, const struct uwc_contents *spared);

/* Opens the file that the caller supplied for this role: 0, or an enum unwcore_error. */
int uwc_supply_open(unwcore_module *module, uint32_t role, struct uwc_elf **file);
void uwc_supply_unref(void *supply);
