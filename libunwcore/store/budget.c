/* SPDX-License-Identifier: MIT */
/* Loading, charging and evicting contents, within the byte budget and the descriptor cap. */
#include <sched.h>
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/array.h"
#include "store/store.h"
#include "tables/cache/cache.h"

/* Freed pages go back to the system each time that this share of the budget has been evicted. */
#define TRIM_SHARE 16
#define LEAST_TRIMMED_BYTES (1 << 20)

static bool enlist(unwcore_store *store, struct uwc_contents *contents)
{
	pthread_mutex_lock(&store->lock);
	bool room = store->loaded_count < store->loaded_capacity ||
		    uwc_grow(&store->loaded, &store->loaded_capacity, store->loaded_count + 1,
			     sizeof(void *));

	if (room) {
		contents->loaded_index = store->loaded_count++;
		store->loaded[contents->loaded_index] = contents;
	}
	pthread_mutex_unlock(&store->lock);
	return room;
}

static void delist(unwcore_store *store, const struct uwc_contents *contents)
{
	pthread_mutex_lock(&store->lock);
	struct uwc_contents *last = store->loaded[--store->loaded_count];

	last->loaded_index = contents->loaded_index;
	store->loaded[last->loaded_index] = last;
	pthread_mutex_unlock(&store->lock);
}

int uwc_contents_load(struct uwc_contents *contents, unwcore_module *module, struct uwc_elf *file)
{
	unwcore_store *store = module->identity.store;
	struct uwc_binary *binary = &contents->binary;

	if (!enlist(store, contents)) {
		uwc_elf_close(file);
		return UNWCORE_E_NO_MEMORY;
	}
	contents->loaded = true;
	*binary = (struct uwc_binary){ .module = module, .file = file };

	int error = file ? uwc_binary_read_layout(binary) : uwc_cache_recall_layout(binary);

	if (error) {
		uwc_contents_drop(store, contents);
		return error;
	}
	contents->own_bytes =
		uwc_elf_bytes(file) + binary->segment_count * sizeof(binary->segments[0]);
	uwc_store_count(store, UWC_COUNTER_LOADS);
	return 0;
}

static unsigned descriptors_of(const struct uwc_elf *file)
{
	return file && file->fd >= 0;
}

static void charge(unwcore_store *store, struct uwc_contents *contents)
{
	size_t bytes = contents->own_bytes;
	unsigned files = descriptors_of(contents->binary.file) + descriptors_of(contents->debug);

	for (size_t i = 0; i < UWC_PART_COUNT; i++)
		bytes += contents->binary.parts[i].bytes;
	files += contents->binary.part_files;
	if (bytes != contents->charged_bytes) {
		uint64_t change = (uint64_t)bytes - contents->charged_bytes;
		uint64_t total = atomic_fetch_add(&store->bytes, change) + change;
		uint_fast64_t peak = store->peak_bytes;

		while (total > peak &&
		       !atomic_compare_exchange_weak(&store->peak_bytes, &peak, total))
			continue;
		contents->charged_bytes = bytes;
	}
	if (files != contents->charged_files) {
		atomic_fetch_add(&store->open_files, files - contents->charged_files);
		contents->charged_files = files;
	}
}

void uwc_contents_drop(unwcore_store *store, struct uwc_contents *contents)
{
	struct uwc_binary *binary = &contents->binary;

	if (!contents->loaded)
		return;
	while (contents->readers)
		sched_yield();
	for (size_t i = UWC_PART_COUNT; i-- > 0;)
		if (binary->parts[i].data)
			binary->parts[i].destroy(binary->parts[i].data);
	uwc_elf_close(contents->debug);
	uwc_elf_close(binary->file);
	free(binary->segments);
	*binary = (struct uwc_binary){ 0 };
	contents->debug = NULL;
	contents->debug_searched = false;
	contents->own_bytes = 0;
	contents->loaded = false;
	charge(store, contents);
	delist(store, contents);
}

/* Locks the contents that have been idle longest, or returns NULL if all are busy. */
static struct uwc_contents *lock_victim(unwcore_store *store, const struct uwc_contents *spared)
{
	struct uwc_contents *victim = NULL;

	pthread_mutex_lock(&store->lock);
	for (size_t i = 0; i < store->loaded_count; i++) {
		struct uwc_contents *contents = store->loaded[i];

		if (contents == spared || (victim && contents->last_used >= victim->last_used) ||
		    pthread_mutex_trylock(&contents->lock) != 0)
			continue;
		if (victim)
			pthread_mutex_unlock(&victim->lock);
		victim = contents;
	}
	pthread_mutex_unlock(&store->lock);
	return victim;
}

static void release(unwcore_store *store, struct uwc_contents *contents)
{
	/* Loads are the clock: it ticks when it matters, and reading it shares no written line. */
	atomic_store_explicit(&contents->last_used, store->counters[UWC_COUNTER_LOADS],
			      memory_order_relaxed);
	charge(store, contents);
	pthread_mutex_unlock(&contents->lock);
}

/* glibc keeps what is freed in the arena of the thread that took it, where others cannot use it. */
static void note_evicted(unwcore_store *store, size_t bytes)
{
	uint64_t enough = UWC_MAX(store->options.byte_budget / TRIM_SHARE, LEAST_TRIMMED_BYTES);

	if (atomic_fetch_add(&store->untrimmed_bytes, bytes) + bytes < enough)
		return;
	store->untrimmed_bytes = 0;
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}

static void evict_others(unwcore_store *store, const struct uwc_contents *contents)
{
	/* The module just used stays, or one above the budget would be read for every frame. */
	while (store->bytes > store->options.byte_budget ||
	       store->open_files > store->options.max_open_files) {
		struct uwc_contents *victim = lock_victim(store, contents);

		if (!victim)
			break;

		size_t bytes = victim->charged_bytes;

		uwc_contents_drop(store, victim);
		pthread_mutex_unlock(&victim->lock);
		note_evicted(store, bytes);
		uwc_store_count(store, UWC_COUNTER_EVICTIONS);
	}
}

void uwc_module_unlock(struct uwc_binary *binary)
{
	struct uwc_contents *contents = (struct uwc_contents *)binary;
	unwcore_store *store = binary->module->identity.store;

	release(store, contents);
	evict_others(store, contents);
}

size_t uwc_module_unlock_and_read(struct uwc_binary *binary, uint64_t file_off, void *buffer,
				  size_t size)
{
	struct uwc_contents *contents = (struct uwc_contents *)binary;
	unwcore_store *store = binary->module->identity.store;
	const struct uwc_elf *file = binary->file;

	contents->readers++;
	release(store, contents);
	size = file ? uwc_elf_read(file, file_off, buffer, size) : 0;
	contents->readers--;
	evict_others(store, contents);
	return size;
}
