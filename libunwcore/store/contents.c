/* SPDX-License-Identifier: MIT */
/* Which modules share their contents, and how those are loaded and dropped. */
#include <sched.h>
#include <stdlib.h>

#include "store/store.h"
#include "tables/cache/rule_cache.h"

/* The store must be locked. */
static struct uwc_contents *new_contents(unwcore_store *store, uint64_t file_size)
{
	struct uwc_contents *contents = uwc_arena_alloc(&store->arena, sizeof(*contents));

	if (contents) {
		*contents = (struct uwc_contents){ .unwinding.contents = contents,
						   .naming.contents = contents,
						   .file_size = file_size };
		uwc_mutex_init(&contents->unwinding.lock);
		uwc_mutex_init(&contents->naming.lock);
	}
	return contents;
}

void uwc_contents_destroy(struct uwc_contents *contents)
{
	pthread_mutex_destroy(&contents->unwinding.lock);
	pthread_mutex_destroy(&contents->naming.lock);
}

/* The store must be locked. */
static struct uwc_contents *shared_contents(unwcore_module *module, const struct uwc_elf *file)
{
	unwcore_store *store = module->identity.store;
	struct uwc_contents *contents;

	module->found = uwc_store_build(store, file->build_id, file->build_id_size);
	if (!module->found)
		return NULL;
	for (contents = module->found->contents; contents; contents = contents->next_in_build)
		if (contents->file_size == file->size)
			return contents;
	contents = new_contents(store, file->size);
	if (contents) {
		contents->next_in_build = module->found->contents;
		module->found->contents = contents;
	}
	return contents;
}

struct uwc_contents *uwc_contents_for(unwcore_module *module, const struct uwc_elf *file)
{
	unwcore_store *store = module->identity.store;
	struct uwc_contents *contents = module->unshared;

	pthread_mutex_lock(&store->lock);
	if (file && file->build_id_size)
		contents = shared_contents(module, file);
	else if (!contents)
		contents = module->unshared = new_contents(store, 0);
	pthread_mutex_unlock(&store->lock);
	return contents;
}

static int open_debug_file(struct uwc_binary *binary, struct uwc_elf **file)
{
	int error = uwc_supply_open(((struct uwc_view *)binary)->module, UNWCORE_ROLE_DEBUG, file);

	if (!error || error == UNWCORE_E_NO_MEMORY)
		return error;
	return uwc_find_debug(binary->finder, binary->id, binary->file, file);
}

static struct uwc_binary *open_view(struct uwc_view *view, unwcore_module *module,
				    struct uwc_elf *file)
{
	unwcore_store *store = module->identity.store;

	view->module = module;
	view->binary = (struct uwc_binary){ .id = &module->identity.id,
					    .finder = &store->finder,
					    .counters = &store->counters,
					    .open_debug_file = open_debug_file,
					    .file = file };
	return &view->binary;
}

static void close_view(unwcore_store *store, struct uwc_view *view)
{
	uwc_binary_forget(&view->binary);
	uwc_elf_close(view->binary.file);
	view->binary = (struct uwc_binary){ 0 };
	view->module = NULL;
	uwc_budget_charge(store, view);
}

bool uwc_contents_load(struct uwc_contents *contents, unwcore_module *module, struct uwc_elf *file)
{
	unwcore_store *store = module->identity.store;
	struct uwc_binary *binary = open_view(&contents->unwinding, module, file);
	bool is_loaded = file ? uwc_binary_read_layout(binary) : uwc_cache_read_layout(binary);

	pthread_mutex_lock(&store->lock);
	contents->loaded_index = store->loaded.count;
	is_loaded = is_loaded && UWC_ARRAY_ADD(NULL, store->loaded, contents);
	pthread_mutex_unlock(&store->lock);
	if (!is_loaded) {
		free(binary->segments);
		close_view(store, &contents->unwinding);
		return false;
	}
	store->loads++;
	contents->is_loaded = true;
	return true;
}

/* It reads only those fields of the other view that stay as they are while it is loaded. */
bool uwc_contents_open_naming(struct uwc_contents *contents, unwcore_module *module)
{
	const struct uwc_binary *first = &contents->unwinding.binary;
	struct uwc_elf *file = NULL;

	/* A file that has been spoilt since it was opened gives no names. */
	if (first->file && uwc_elf_borrow(first->file, &file) == UNWCORE_E_NO_MEMORY)
		return false;

	struct uwc_binary *binary = open_view(&contents->naming, module, file);

	binary->arch = first->arch;
	binary->entry = first->entry;
	binary->segments = first->segments;
	binary->segment_count = first->segment_count;
	return true;
}

void uwc_contents_drop(unwcore_store *store, struct uwc_contents *contents)
{
	if (!contents->is_loaded)
		return;
	contents->is_loaded = false;
	while (contents->readers)
		sched_yield();
	free(contents->unwinding.binary.segments);
	close_view(store, &contents->naming);
	close_view(store, &contents->unwinding);

	pthread_mutex_lock(&store->lock);
	struct uwc_contents *last = store->loaded.items[--store->loaded.count];

	last->loaded_index = contents->loaded_index;
	store->loaded.items[last->loaded_index] = last;
	pthread_mutex_unlock(&store->lock);
}
