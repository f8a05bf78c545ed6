/* SPDX-License-Identifier: MIT */
/*
 * The store's own structures.
 *
 *     store --> module --.
 *     scope --> module --+--> contents --+--> the view for unwinding: a lock and a binary
 *     scope --> module --'               '--> the view for naming:    a lock and a binary
 *
 * A module is an identity, and lasts as long as its store or scope. It searches for its own file,
 * and is then attached to the contents of any module whose files are alike. Contents hold the open
 * files, and may be evicted. The two views read those files, but each builds its own parts under
 * its own lock. So unwinding never waits while DWARF is parsed.
 *
 * Locks are taken in this order: view for naming, view for unwinding, shared. Whoever needs them in
 * another order only tries them. A search that may be slow holds none: it marks the file as being
 * sought, and only others that need that file wait (store/wait.c).
 */
#pragma once

#include <pthread.h>

#include "base/arena.h"
#include "base/array.h"
#include "base/list.h"
#include "base/map.h"
#include "store/job.h"
#include "store/lock.h"
#include "store/module.h"

#define UWC_ROLES 2
#define UWC_NEVER INT64_MAX /* a time, by uwc_now_ms() */

/* All that has one build-id. Guarded by the shared lock. */
struct uwc_build {
	const unwcore_store *private_to; /* a private scope, or NULL */
	struct uwc_list modules;
	struct uwc_list contents; /* one for each set of files: stripping keeps the id */
	struct uwc_list supplies;
	uint32_t references;
	uint32_t build_id_size;
	uint8_t build_id[];
};

/* Who is searching for a file. */
enum uwc_searcher {
	UWC_SEARCHER_NONE,
	UWC_SEARCHER_QUICK, /* a thread that waits for no server */
	UWC_SEARCHER_SLOW
};

struct uwc_view {
	struct uwc_binary binary;
	pthread_mutex_t lock;
	struct uwc_contents *contents;
	bool is_open;
	bool must_forget;	       /* its parts may be wrong, and go when it is next entered */
	bool lacks[UWC_RELATED_COUNT]; /* its parts were built without these files */
	bool must_repeat;	       /* the current question has to be put again, */
	struct uwc_wanted *wanted;     /* after a search for this file unless it is NULL */
	atomic_size_t charged_bytes;
	unsigned charged_files;
};

/* A debug file or a dwz file. It is written under the shared lock. */
struct uwc_related_file {
	_Atomic(struct uwc_elf *) file;
	_Atomic int64_t retry_at_ms;	/* if it is missing; 0 if it has not been sought */
	atomic_uint_fast64_t missed_by; /* the number of the scope that sought it last */
	bool is_missing;
	uint8_t searcher; /* enum uwc_searcher */
};

/* Modules of one build share contents if these are equal. */
struct uwc_contents_key {
	uint64_t file_size;  /* 0 if there is no file */
	uint64_t debug_mark; /* see measure() in sharing.c; for the kernel, a hash of the path */
	bool is_kernel;
};

/* The orders in which contents give up their memory, and their descriptors. */
enum uwc_eviction_queue {
	UWC_QUEUE_BYTES,
	UWC_QUEUE_FILES,
	UWC_QUEUES
};

/*
 * Evicted contents are not freed but reused, so a thread may lock a view through a stale pointer.
 * It then compares `load_number` with its module's, which is equal only for the same load.
 */
struct uwc_contents {
	struct uwc_view unwinding;
	struct uwc_view naming;
	atomic_uint_fast64_t load_number; /* 0 if unused. It changes under all three locks. */
	atomic_uint readers;		  /* of the file, without a lock; it stays open for them */
	atomic_bool was_used[UWC_QUEUES]; /* since it was last at the front of that queue */
	struct uwc_related_file related[UWC_RELATED_COUNT];

	/* Guarded by the shared lock. */
	struct uwc_build *build; /* NULL if it is one module's alone */
	struct uwc_list in_build;
	struct uwc_list in_queue[UWC_QUEUES]; /* when unused, the first is among the spares */
	struct uwc_contents_key key;
	/* The mark takes a search, so a module of the store leaves it until there is a second. */
	unwcore_module *unmeasured;
	uint64_t first_scope; /* its number */
	uint32_t module_count;
	bool is_shared;	     /* among scopes, so that it may be kept when they have ended */
	bool is_lent;	     /* it holds a file that the caller waits to have released */
	bool is_parked;	     /* some of its files may have given up their descriptors */
	bool must_stay_open; /* a scope that opened one has ended, and its paths may be gone */
};

/* One load of contents, which may have been evicted since. */
struct uwc_load {
	struct uwc_contents *contents; /* or NULL */
	uint64_t number;
};

struct unwcore_module {
	struct uwc_identity identity;
	unwcore_module *next_in_store;
	struct uwc_build *build; /* NULL if no build-id was recorded */

	/* Written under the shared lock. */
	_Atomic(struct uwc_contents *) contents;
	atomic_uint_fast64_t load_number; /* UWC_DETACHED without contents */
	_Atomic(const char *) file_path;  /* at which its binary was found, or NULL */
	_Atomic int64_t retry_at_ms;	  /* of a binary that is missing, or else UWC_NEVER */
	atomic_bool has_missed[UWC_RELATED_COUNT];

	/* enum unwcore_file_state, as far as it has searched itself */
	_Atomic uint8_t states[UWC_ROLES];
	_Atomic(const char *) doubt;
	_Atomic(const unwcore_module *) measured_kernel;
	_Atomic int32_t live_pid;

	/* Guarded by the shared lock. */
	uint8_t searcher; /* enum uwc_searcher, for its binary */
	bool has_opened;  /* one of the files of its contents */
	bool has_lent;	  /* one that lasts only as long as its scope */
	int status;	  /* of the last search for its binary */
	uint32_t resets;  /* a search that began before one of them is void */
	const char *problem;
	const char *debug_path;
	uint64_t debug_file_size; /* of the one that it last found, or 0 */
	struct uwc_list in_build;
	struct uwc_build *found;     /* of the first file found, which later ones have to match */
	struct uwc_file_stamp stamp; /* of that file, if it has no build-id to go by */
};

#define UWC_DETACHED UINT64_MAX

typedef UWC_ARRAY(uint32_t) uwc_serials;

/* What a store has in common with its scopes. */
struct uwc_shared {
	unwcore_store *store;
	struct uwc_debuginfod *debuginfod;
	bool may_search_slowly; /* there are servers, or a `find` callback */
	atomic_uint generation; /* changes when cached answers may have become stale */

	pthread_mutex_t lock;
	pthread_cond_t search_ended;
	struct uwc_map builds; /* by XXH3 of the build-id */
	struct uwc_list queues[UWC_QUEUES];
	struct uwc_list spare_contents;
	struct uwc_list private_scopes;
	uint32_t *ended_builds; /* hashes of those whose contents went with their scope, or NULL */
	uint32_t last_serial;
	uwc_serials free_serials;
	uwc_serials ended_serials; /* which workers may still have in their caches */
	uint64_t last_scope;
	uint64_t scope_count;
	uint64_t module_count;

	struct uwc_binary_counters counters;
	atomic_uint_fast64_t loads;
	atomic_uint_fast64_t evictions;
	atomic_uint_fast64_t bytes;
	atomic_uint_fast64_t peak_bytes;
	atomic_uint_fast64_t untrimmed_bytes; /* evicted since pages were last given back */
	atomic_uint_fast64_t waits;
	atomic_uint_fast64_t wait_ms;
	atomic_uint_fast64_t pending;
	atomic_uint loaded_count;
	atomic_uint open_files;
};

/* A store, or one of its scopes. */
struct unwcore_store {
	struct unwcore_store_options options;
	struct uwc_finder finder;
	struct uwc_shared *shared;
	uint64_t number; /* 0 for the store itself */
	bool is_private;

	/* Guarded by the shared lock. */
	struct uwc_arena arena;
	struct uwc_map modules; /* by a hash of the identity */
	unwcore_module *newest_module;
	struct uwc_map supplies;
	struct uwc_list in_private_scopes;
};

static inline struct uwc_shared *uwc_shared_of(const unwcore_module *module)
{
	return module->identity.store->shared;
}

/* Whether it is time to search again for a file that was missing. */
static inline bool uwc_is_due(int64_t retry_at_ms)
{
	return retry_at_ms != UWC_NEVER && uwc_call_time_ms() >= retry_at_ms;
}

/* Needs the shared lock. */
static inline struct uwc_load uwc_load_of(const unwcore_module *module)
{
	return (struct uwc_load){ module->contents, module->load_number };
}

static inline bool uwc_is_loaded(struct uwc_load load)
{
	return load.contents && load.contents->load_number == load.number;
}

/* In each group below, the functions before "Without it" need the shared lock. */

/* ---- store.c ---- */

void uwc_mutex_init(pthread_mutex_t *mutex);
/* Replaces *text, unless it is NULL, by a copy. False if out of memory. */
bool uwc_own_string(struct uwc_arena *arena, const char **text);
/* Makes *kept equal to `text`, which may be NULL, and copies it only if it has changed. */
bool uwc_update_string(struct uwc_arena *arena, const char **kept, const char *text);
/* When a file that is missing now is sought again. That is sooner if a server has failed. */
int64_t uwc_retry_time(const unwcore_store *store, bool has_fetch_failed);

/* ---- scope.c. Without it: ---- */

/* Frees the modules and supplied files of a store or scope, and the contents that go with them. */
void uwc_scope_clear(unwcore_store *store);

/* ---- builds.c ---- */

/* The build that has this id, for all scopes or for a private one; or NULL. */
struct uwc_build *uwc_build_find(struct uwc_shared *shared, const unwcore_store *private_to,
				 const uint8_t *id, size_t size);
/* A new reference to the build that this scope knows by the id. NULL if out of memory. */
struct uwc_build *uwc_build_get(unwcore_store *store, const uint8_t *id, size_t size);
/* `build` may be NULL. */
void uwc_build_unref(struct uwc_shared *shared, struct uwc_build *build);

/* ---- identity.c ---- */

/* Takes a module out of its build. Its memory goes with its store's arena. */
void uwc_module_end(unwcore_module *module);

/* ---- wait.c ---- */

/* What this thread would be, if it began a search now. */
enum uwc_searcher uwc_searcher_here(const struct uwc_shared *shared);
/* Waits until `*searcher` or the contents change. False if the call is interrupted instead. */
bool uwc_wait_for_search(struct uwc_shared *shared, const uint8_t *searcher, struct uwc_load load);
/* Notes that the module's file is pending, if that is what interrupted the call. */
void uwc_note_pending(unwcore_module *module, uint32_t role);
/* Whether the file was pending before, and this call is anyway, so that a search is a waste. */
bool uwc_stays_pending(unwcore_module *module, uint32_t role);
/* Without it: locks a view. False if the call is interrupted first. */
bool uwc_view_lock(struct uwc_view *view);

/* ---- main_file.c. Without it: ---- */

/*
 * Searches for the module's binary, unless that is known to be missing, and attaches the module to
 * contents. Those may be evicted again at any time. False if out of memory.
 */
bool uwc_module_load(unwcore_module *module);
/* Makes the module as if it had never been used. Returns whether it had been. */
bool uwc_module_reset(unwcore_module *module);

/* ---- sharing.c ---- */

/* Returns the contents that have to be evicted now, if any. */
struct uwc_load uwc_module_detach(unwcore_module *module);
/* Notes that the module's contents hold this file, which it has found. */
void uwc_note_opened(unwcore_module *module, const struct uwc_elf *file);
/*
 * Without it: attaches the module to the contents for `file`, which it takes over and which is NULL
 * if there is none. Does nothing if the module has had another number of `resets`. False if out of
 * memory.
 */
bool uwc_module_attach(unwcore_module *module, struct uwc_elf *file, uint32_t resets);

/* ---- contents.c ---- */

/* Empty contents, with both views locked. NULL if out of memory. */
struct uwc_contents *uwc_contents_new(struct uwc_shared *shared, struct uwc_build *build);
/* Without it: takes over the file, reads its layout, and unlocks. False if out of memory. */
bool uwc_contents_load(struct uwc_contents *contents, unwcore_module *module, struct uwc_elf *file);
/* Needs the lock for naming. False if out of memory. */
bool uwc_contents_open_naming(struct uwc_contents *contents);
/* Lets a locked view serve this module. */
struct uwc_binary *uwc_view_enter(struct uwc_view *view, unwcore_module *module);
/* Drops the parts of a locked view. */
void uwc_view_forget(struct uwc_view *view);
/* These two take or release the locks of both views. */
bool uwc_contents_try_lock(struct uwc_contents *contents);
void uwc_contents_unlock(struct uwc_contents *contents);
/* Evicts locked contents if they still have this load, and unlocks them. */
void uwc_contents_drop(struct uwc_shared *shared, struct uwc_load load);
/* Evicts this load unless that has happened. Needs no view locked, and waits for both. */
void uwc_contents_evict(struct uwc_shared *shared, struct uwc_load load);
/* Evicts and frees all contents. No other thread may use the store. */
void uwc_contents_free_all(struct uwc_shared *shared);

/* ---- related_files.c. Without it: ---- */

/* As uwc_binary.open_related. */
int uwc_view_open_related(struct uwc_view *view, enum uwc_related kind,
			  const struct uwc_elf *referrer, struct uwc_elf **file);
/* Searches for what a view wanted, and frees `wanted`. False if out of memory. */
bool uwc_seek_wanted(struct uwc_wanted *wanted);

/* ---- retry.c. Without it: ---- */

/* Resets this scope's modules of the module's build, and lets other scopes' misses expire. */
void uwc_build_search_again(unwcore_module *module);

/* ---- budget.c ---- */

/* Charges a related file of the contents. */
void uwc_budget_add_file(struct uwc_shared *shared, struct uwc_contents *contents,
			 const struct uwc_elf *file);
/* Without it: closes such a file, which may be NULL. */
void uwc_budget_close_file(struct uwc_shared *shared, struct uwc_elf *file);
/* Brings the totals up to date with a locked view. */
void uwc_budget_charge(struct uwc_shared *shared, struct uwc_view *view);
/* Notes that so many bytes of contents were freed. Needs no view locked. */
void uwc_budget_note_freed(struct uwc_shared *shared, size_t bytes);
/* Evicts idle contents until the totals are within the limits. Needs no view locked. */
void uwc_budget_enforce(struct uwc_shared *shared, const struct uwc_contents *spared);

/* ---- supply.c ---- */

/* The size of the file that the module would be given by uwc_supply_open(), or 0. */
uint64_t uwc_supply_size(unwcore_module *module, uint32_t role);
/* Without it: opens the file that its scope, or else the store, was given for the module. */
int uwc_supply_open(unwcore_module *module, uint32_t role, struct uwc_elf **file);
/* Opens one that another scope was given, and makes it this scope's too. */
int uwc_supply_adopt(unwcore_module *module, uint32_t role, struct uwc_elf **file);
/* Lets go of all that the store or scope was given. */
void uwc_supplies_clear(unwcore_store *store);

/* How long the caller has lent a file. */
enum uwc_loan {
	UWC_LOAN_NONE, /* it is ours, or was supplied to the store itself */
	UWC_LOAN_UNTIL_RELEASE,
	UWC_LOAN_UNTIL_SCOPE_ENDS /* a descriptor or bytes with no `release` */
};

enum uwc_loan uwc_loan_of(const struct uwc_elf *file);
