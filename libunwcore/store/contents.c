/* SPDX-License-Identifier: MIT */
/* How contents are loaded and dropped, and how a module enters their views. */
#include <sched.h>
#include <stdlib.h>

#include "store/store.h"
#include "tables/cache/rule_cache.h"

static struct uwc_contents *contents_in_queue(struct uwc_list *link)
{
	return UWC_LIST_ITEM(link, struct uwc_contents, in_queue[UWC_QUEUE_BYTES]);
}

bool uwc_contents_try_lock(struct uwc_contents *contents)
{
	if (pthread_mutex_trylock(&contents->naming.lock) != 0)
		return false;
	if (pthread_mutex_trylock(&contents->unwinding.lock) == 0)
		return true;
	pthread_mutex_unlock(&contents->naming.lock);
	return false;
}

void uwc_contents_unlock(struct uwc_contents *contents)
{
	pthread_mutex_unlock(&contents->unwinding.lock);
	pthread_mutex_unlock(&contents->naming.lock);
}

/* Unused contents, locked. */
static struct uwc_contents *take_spare(struct uwc_shared *shared)
{
	UWC_LIST_EACH (link, &shared->spare_contents) {
		if (uwc_contents_try_lock(contents_in_queue(link))) {
			uwc_list_remove(link);
			return contents_in_queue(link);
		}
	}

	struct uwc_contents *contents = calloc(1, sizeof(*contents));

	if (contents) {
		contents->unwinding.contents = contents->naming.contents = contents;
		uwc_mutex_init(&contents->unwinding.lock);
		uwc_mutex_init(&contents->naming.lock);
		uwc_contents_try_lock(contents);
	}
	return contents;
}

struct uwc_contents *uwc_contents_new(struct uwc_shared *shared, struct uwc_build *build)
{
	struct uwc_contents *contents = take_spare(shared);

	if (!contents)
		return NULL;
	contents->load_number = ++shared->loads;
	contents->module_count = 0;
	contents->is_lent = contents->is_parked = contents->must_stay_open = false;
	contents->build = build;
	if (build) {
		build->references++;
		uwc_list_append(&build->contents, &contents->in_build);
	}
	uwc_list_append(&shared->queues[UWC_QUEUE_BYTES], &contents->in_queue[UWC_QUEUE_BYTES]);
	shared->loaded_count++;
	return contents;
}

static struct uwc_binary *open_view(struct uwc_view *view, struct uwc_elf *file)
{
	view->is_open = true;
	view->binary = (struct uwc_binary){ .view = view,
					    .open_related = uwc_view_open_related,
					    .file = file };
	if (file)
		file->account = &view->binary.account;
	return &view->binary;
}

struct uwc_binary *uwc_view_enter(struct uwc_view *view, unwcore_module *module)
{
	struct uwc_binary *binary = &view->binary;
	unwcore_store *store = module->identity.store;

	if (view->must_forget)
		uwc_view_forget(view);
	binary->module = module;
	binary->id = &module->identity.id;
	binary->file_path = module->file_path;
	binary->finder = &store->finder;
	binary->counters = &store->shared->counters;
	/* A file that was missing may be due for another search. */
	binary->has_sought_debug_file = binary->has_sought_dwz_file = false;
	return binary;
}

void uwc_view_forget(struct uwc_view *view)
{
	uwc_binary_forget(&view->binary);
	view->must_forget = false;
	memset(view->lacks, 0, sizeof(view->lacks));
}

static void close_view(struct uwc_shared *shared, struct uwc_view *view)
{
	uwc_view_forget(view);
	uwc_elf_close(view->binary.file);
	view->binary = (struct uwc_binary){ 0 };
	view->is_open = false;
	uwc_budget_charge(shared, view);
}

bool uwc_contents_load(struct uwc_contents *contents, unwcore_module *module, struct uwc_elf *file)
{
	struct uwc_shared *shared = uwc_shared_of(module);

	open_view(&contents->unwinding, file);

	struct uwc_binary *binary = uwc_view_enter(&contents->unwinding, module);

	if (!(file ? uwc_binary_read_layout(binary) : uwc_cache_read_layout(binary))) {
		uwc_contents_drop(shared, (struct uwc_load){ contents, contents->load_number });
		return false;
	}
	for (size_t queue = 0; queue < UWC_QUEUES; queue++)
		contents->was_used[queue] = true;
	uwc_budget_charge(shared, &contents->unwinding);
	uwc_contents_unlock(contents);
	return true;
}

/* It reads only those fields of the other view that stay as they are while it is loaded. */
bool uwc_contents_open_naming(struct uwc_contents *contents)
{
	const struct uwc_binary *first = &contents->unwinding.binary;
	struct uwc_elf *file = NULL;

	/* A file that has changed since it was opened gives no names. */
	if (first->file && uwc_elf_borrow(first->file, &file) == UNWCORE_E_NO_MEMORY)
		return false;

	struct uwc_binary *binary = open_view(&contents->naming, file);

	binary->arch = first->arch;
	binary->entry = first->entry;
	binary->segments = first->segments;
	binary->segment_count = first->segment_count;
	return true;
}

/* Makes the contents unreachable, and hands over their related files. */
static void unlink_contents(struct uwc_shared *shared, struct uwc_contents *contents,
			    struct uwc_elf *files[UWC_RELATED_COUNT])
{
	pthread_mutex_lock(&shared->lock);
	contents->load_number = 0;
	uwc_list_remove(&contents->in_build);
	uwc_build_unref(shared, contents->build);
	for (size_t kind = 0; kind < UWC_RELATED_COUNT; kind++) {
		struct uwc_related_file *related = &contents->related[kind];

		files[kind] = atomic_exchange(&related->file, NULL);
		related->retry_at_ms = 0;
		related->is_missing = false;
		if (related->searcher)
			pthread_cond_broadcast(&shared->search_ended);
		related->searcher = UWC_SEARCHER_NONE;
	}
	for (size_t queue = 0; queue < UWC_QUEUES; queue++)
		uwc_list_remove(&contents->in_queue[queue]);
	/* They cannot be taken before they are unlocked. */
	uwc_list_append(&shared->spare_contents, &contents->in_queue[UWC_QUEUE_BYTES]);
	shared->loaded_count--;
	pthread_mutex_unlock(&shared->lock);
}

void uwc_contents_drop(struct uwc_shared *shared, struct uwc_load load)
{
	struct uwc_contents *contents = load.contents;
	size_t bytes = contents->unwinding.charged_bytes + contents->naming.charged_bytes;
	struct uwc_elf *related[UWC_RELATED_COUNT];

	if (!uwc_is_loaded(load)) {
		uwc_contents_unlock(contents);
		return;
	}
	/* A scope that lent the bytes may end, and free them, as soon as these are unlinked. */
	while (contents->readers)
		sched_yield();
	unlink_contents(shared, contents, related);
	free(contents->unwinding.binary.segments);
	close_view(shared, &contents->naming);
	close_view(shared, &contents->unwinding);
	for (size_t kind = 0; kind < UWC_RELATED_COUNT; kind++)
		uwc_budget_close_file(shared, related[kind]);
	uwc_contents_unlock(contents);
	uwc_budget_note_freed(shared, bytes);
}

void uwc_contents_evict(struct uwc_shared *shared, struct uwc_load load)
{
	if (!uwc_is_loaded(load))
		return;
	pthread_mutex_lock(&load.contents->naming.lock);
	pthread_mutex_lock(&load.contents->unwinding.lock);
	uwc_contents_drop(shared, load);
}

void uwc_contents_free_all(struct uwc_shared *shared)
{
	struct uwc_list *link;

	while ((link = uwc_list_first(&shared->queues[UWC_QUEUE_BYTES]))) {
		struct uwc_contents *contents = contents_in_queue(link);

		uwc_contents_evict(shared, (struct uwc_load){ contents, contents->load_number });
	}
	for (link = uwc_list_first(&shared->spare_contents);
	     link && link != &shared->spare_contents;) {
		struct uwc_contents *contents = contents_in_queue(link);

		link = link->next;
		pthread_mutex_destroy(&contents->unwinding.lock);
		pthread_mutex_destroy(&contents->naming.lock);
		free(contents);
	}
}
