/* SPDX-License-Identifier: MIT */
/* Keeping the loaded contents within the byte budget and the cap on descriptors. */
#include "store/store.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

/* Freed pages go back to the system each time that this share of the budget has been evicted. */
#define TRIM_SHARE 16
#define LEAST_TRIMMED_BYTES (1 << 20)

void uwc_budget_charge(unwcore_store *store, struct uwc_view *view)
{
	const struct uwc_binary *binary = &view->binary;
	size_t bytes = binary->account.bytes + (binary->file ? binary->file->heap_bytes : 0) +
		       binary->segment_count * sizeof(binary->segments[0]);
	unsigned files = binary->descriptors + uwc_elf_descriptors(binary->file);

	if (bytes != view->charged_bytes) {
		uint64_t change = (uint64_t)bytes - view->charged_bytes;
		uint64_t total = atomic_fetch_add(&store->bytes, change) + change;
		uint_fast64_t peak = store->peak_bytes;

		while (total > peak &&
		       !atomic_compare_exchange_weak(&store->peak_bytes, &peak, total))
			continue;
		view->charged_bytes = bytes;
	}
	if (files != view->charged_files) {
		atomic_fetch_add(&store->open_files, files - view->charged_files);
		view->charged_files = files;
	}
}

static bool try_both_locks(struct uwc_contents *contents)
{
	if (pthread_mutex_trylock(&contents->naming.lock) != 0)
		return false;
	if (pthread_mutex_trylock(&contents->unwinding.lock) == 0)
		return true;
	pthread_mutex_unlock(&contents->naming.lock);
	return false;
}

static void unlock_both(struct uwc_contents *contents)
{
	pthread_mutex_unlock(&contents->unwinding.lock);
	pthread_mutex_unlock(&contents->naming.lock);
}

void uwc_budget_try_evict(unwcore_store *store, struct uwc_contents *contents)
{
	if (try_both_locks(contents)) {
		uwc_contents_drop(store, contents);
		unlock_both(contents);
	}
}

/* Locks the contents that have been idle longest, or returns NULL if all are busy. */
static struct uwc_contents *lock_victim(unwcore_store *store, const struct uwc_contents *spared)
{
	struct uwc_contents *victim = NULL;

	pthread_mutex_lock(&store->lock);
	for (size_t i = 0; i < store->loaded.count; i++) {
		struct uwc_contents *contents = store->loaded.items[i];

		if (contents == spared || (victim && contents->last_used >= victim->last_used) ||
		    !try_both_locks(contents))
			continue;
		if (victim)
			unlock_both(victim);
		victim = contents;
	}
	pthread_mutex_unlock(&store->lock);
	return victim;
}

/* glibc keeps what is freed in the arena of the thread that took it, where others cannot use it. */
static void trim_heap_after(unwcore_store *store, size_t evicted_bytes)
{
	uint64_t enough = UWC_MAX(store->options.byte_budget / TRIM_SHARE, LEAST_TRIMMED_BYTES);

	if (atomic_fetch_add(&store->untrimmed_bytes, evicted_bytes) + evicted_bytes < enough)
		return;
	store->untrimmed_bytes = 0;
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}

/* The contents just used are spared, or any above the budget would be read for every frame. */
void uwc_budget_enforce(unwcore_store *store, const struct uwc_contents *spared)
{
	while (store->bytes > store->options.byte_budget ||
	       store->open_files > store->options.max_open_files) {
		struct uwc_contents *victim = lock_victim(store, spared);

		if (!victim)
			break;

		size_t bytes = victim->unwinding.charged_bytes + victim->naming.charged_bytes;

		uwc_contents_drop(store, victim);
		unlock_both(victim);
		if (store->options.flags & UNWCORE_STORE_TRIM_HEAP)
			trim_heap_after(store, bytes);
		store->evictions++;
	}
}
