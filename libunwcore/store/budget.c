/* SPDX-License-Identifier: MIT */
/*
 * Keeping the loaded contents within the byte budget and the cap on descriptors.
 *
 * Victims are chosen by the clock algorithm: contents at the front of the queue that were used
 * since they were last there go to its back. So a use takes no lock, and a choice constant time.
 */
#include <sched.h>

#include "store/store.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

/* Freed pages go back to the system each time that this share of the budget has been evicted. */
#define TRIM_SHARE 16
#define LEAST_TRIMMED_BYTES (1 << 20)
/* The structs of contents are never freed, and may take this share on top of the budget. */
#define STRUCT_SHARE 16
#define LEAST_LOADED_CAP 1024

static void add_bytes(struct uwc_shared *shared, uint64_t change)
{
	uint64_t total = atomic_fetch_add(&shared->bytes, change) + change;
	uint_fast64_t peak = shared->peak_bytes;

	while (total > peak && !atomic_compare_exchange_weak(&shared->peak_bytes, &peak, total))
		continue;
}

/* Needs the shared lock. */
static void join_file_queue(struct uwc_shared *shared, struct uwc_contents *contents)
{
	if (!contents->in_queue[UWC_QUEUE_FILES].next)
		uwc_list_append(&shared->queues[UWC_QUEUE_FILES],
				&contents->in_queue[UWC_QUEUE_FILES]);
}

void uwc_budget_add_file(struct uwc_shared *shared, struct uwc_contents *contents,
			 const struct uwc_elf *file)
{
	add_bytes(shared, file->heap_bytes);
	shared->open_files += uwc_elf_descriptors(file);
	if (uwc_elf_descriptors(file))
		join_file_queue(shared, contents);
}

void uwc_budget_close_file(struct uwc_shared *shared, struct uwc_elf *file)
{
	if (!file)
		return;
	shared->bytes -= file->heap_bytes;
	shared->open_files -= uwc_elf_descriptors(file);
	uwc_elf_close(file);
}

void uwc_budget_charge(struct uwc_shared *shared, struct uwc_view *view)
{
	const struct uwc_binary *binary = &view->binary;
	size_t bytes = binary->account.bytes + (binary->file ? binary->file->heap_bytes : 0) +
		       binary->segment_count * sizeof(binary->segments[0]);
	size_t charged_bytes = atomic_load_explicit(&view->charged_bytes, memory_order_relaxed);
	unsigned files = binary->descriptors + uwc_elf_descriptors(binary->file);

	if (bytes != charged_bytes) {
		add_bytes(shared, (uint64_t)bytes - charged_bytes);
		atomic_store_explicit(&view->charged_bytes, bytes, memory_order_relaxed);
	}
	if (files > view->charged_files) {
		pthread_mutex_lock(&shared->lock);
		join_file_queue(shared, view->contents);
		pthread_mutex_unlock(&shared->lock);
	}
	if (files != view->charged_files) {
		shared->open_files += files - view->charged_files;
		view->charged_files = files;
	}
}

/* glibc keeps what is freed in the arena of the thread that took it, where others cannot use it. */
void uwc_budget_note_freed(struct uwc_shared *shared, size_t bytes)
{
	const struct unwcore_store_options *options = &shared->store->options;
	uint64_t enough = UWC_MAX(options->byte_budget / TRIM_SHARE, LEAST_TRIMMED_BYTES);

	if (!(options->flags & UNWCORE_STORE_TRIM_HEAP) ||
	    atomic_fetch_add(&shared->untrimmed_bytes, bytes) + bytes < enough)
		return;
	shared->untrimmed_bytes = 0;
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}

/* Evicting contents while their debug file is being sought would waste that search. */
static bool is_sought_for(const struct uwc_contents *contents)
{
	return contents->related[UWC_RELATED_DEBUG].searcher ||
	       contents->related[UWC_RELATED_DWZ].searcher;
}

/* Locks contents that have been idle, or returns NULL if all are busy. Needs the shared lock. */
static struct uwc_contents *lock_victim(struct uwc_shared *shared, enum uwc_eviction_queue queue,
					const struct uwc_contents *spared)
{
	struct uwc_list *head = &shared->queues[queue];

	for (size_t turn = 0; turn < 2 * (size_t)shared->loaded_count && uwc_list_first(head);
	     turn++) {
		struct uwc_list *link = head->next;
		struct uwc_contents *contents =
			UWC_LIST_ITEM(link - queue, struct uwc_contents, in_queue);

		uwc_list_remove(link);
		uwc_list_append(head, link);
		if (contents != spared && !is_sought_for(contents) &&
		    !atomic_exchange(&contents->was_used[queue], false) &&
		    uwc_contents_try_lock(contents))
			return contents;
	}
	return NULL;
}

static unsigned descriptors_of(const struct uwc_contents *contents)
{
	return contents->unwinding.charged_files + contents->naming.charged_files +
	       uwc_elf_descriptors(contents->related[UWC_RELATED_DEBUG].file) +
	       uwc_elf_descriptors(contents->related[UWC_RELATED_DWZ].file);
}

/* Closes the files of locked contents, and keeps all that was read. False if none could be. */
static bool park(struct uwc_shared *shared, struct uwc_contents *contents)
{
	unsigned before = descriptors_of(contents);

	while (contents->readers)
		sched_yield();
	uwc_elf_park(contents->unwinding.binary.file);
	uwc_budget_charge(shared, &contents->unwinding);
	for (size_t kind = 0; kind < UWC_RELATED_COUNT; kind++) {
		struct uwc_elf *file = contents->related[kind].file;

		if (uwc_elf_descriptors(file) && uwc_elf_park(file))
			shared->open_files--;
	}
	pthread_mutex_lock(&shared->lock);
	unsigned after = descriptors_of(contents);

	if (!after)
		uwc_list_remove(&contents->in_queue[UWC_QUEUE_FILES]);
	pthread_mutex_unlock(&shared->lock);
	return !after || after < before;
}

static bool has_too_much(const struct uwc_shared *shared)
{
	uint64_t budget = shared->store->options.byte_budget;

	return shared->bytes > budget ||
	       (shared->loaded_count > LEAST_LOADED_CAP &&
		shared->loaded_count > budget / STRUCT_SHARE / sizeof(struct uwc_contents));
}

/* The contents just used are spared, or any above the budget would be read for every frame. */
void uwc_budget_enforce(struct uwc_shared *shared, const struct uwc_contents *spared)
{
	while (has_too_much(shared) || shared->open_files > shared->store->options.max_open_files) {
		enum uwc_eviction_queue queue =
			has_too_much(shared) ? UWC_QUEUE_BYTES : UWC_QUEUE_FILES;

		pthread_mutex_lock(&shared->lock);
		struct uwc_contents *victim = lock_victim(shared, queue, spared);
		bool may_park = victim && queue == UWC_QUEUE_FILES && !victim->must_stay_open;

		if (may_park)
			victim->is_parked = true;
		pthread_mutex_unlock(&shared->lock);
		if (!victim)
			break;
		if (may_park && park(shared, victim)) {
			uwc_contents_unlock(victim);
		} else {
			uwc_contents_drop(shared, (struct uwc_load){ victim, victim->load_number });
			shared->evictions++;
		}
	}
}
