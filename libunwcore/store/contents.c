/* SPDX-License-Identifier: MIT */
/* Which modules share their contents, and how those are loaded and dropped. */
#include <sched.h>
#include <stdlib.h>

#include "binary/relocate.h"
#include "find/kernel.h"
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
static struct uwc_contents *add_contents(unwcore_module *module, const struct uwc_elf *file)
{
	unwcore_store *store = module->identity.store;
	const char *path = file->path;
	struct uwc_contents *contents =
		uwc_own_string(&store->arena, &path) ? new_contents(store, file->size) : NULL;

	if (contents) {
		contents->first_module = module;
		contents->first_path = path;
		contents->next_in_build = module->found->contents;
		module->found->contents = contents;
	}
	return contents;
}

/*
 * Two copies of a library may differ in the debug file that lies beside them. They share contents
 * only if they do not, since names would otherwise depend on which copy was asked about first.
 * `twin` has a file like `file`.
 */
static struct uwc_contents *contents_by_debug_file(unwcore_module *module,
						   const struct uwc_elf *file,
						   struct uwc_contents *twin, bool knows_twin)
{
	unwcore_store *store = module->identity.store;
	struct uwc_elf twins_file = *file;
	uint64_t size, twins_size = 0;

	twins_file.path = (char *)twin->first_path;
	if (!uwc_find_debug_size(&store->finder, &module->identity.id, file, &size) ||
	    (!knows_twin && !uwc_find_debug_size(&store->finder, &twin->first_module->identity.id,
						 &twins_file, &twins_size)))
		return NULL;

	pthread_mutex_lock(&store->lock);
	struct uwc_contents *contents = module->found->contents;

	if (!twin->knows_debug_size)
		twin->debug_size = twins_size;
	twin->knows_debug_size = true;
	while (contents && (contents->file_size != file->size || contents->debug_size != size))
		contents = contents->next_in_build;
	if (!contents && (contents = add_contents(module, file))) {
		contents->knows_debug_size = true;
		contents->debug_size = size;
	}
	pthread_mutex_unlock(&store->lock);
	return contents;
}

static struct uwc_contents *shared_contents(unwcore_module *module, const struct uwc_elf *file)
{
	unwcore_store *store = module->identity.store;
	struct unwcore_module_id id = { .build_id = file->build_id,
					.build_id_size = file->build_id_size };

	pthread_mutex_lock(&store->lock);
	module->found = uwc_store_build(store, &id);

	struct uwc_contents *twin = module->found ? module->found->contents : NULL;

	while (twin && twin->file_size != file->size)
		twin = twin->next_in_build;
	if (!twin && module->found)
		twin = add_contents(module, file);

	bool knows_twin = twin && twin->knows_debug_size;

	pthread_mutex_unlock(&store->lock);
	if (!twin || (twin->first_module == module && !knows_twin))
		return twin;
	return contents_by_debug_file(module, file, twin, knows_twin);
}

/*
 * A kernel has another identity for each boot, but one image. So the first such module holds the
 * contents for all. The store must be locked.
 */
static unwcore_module *first_boot(unwcore_module *module)
{
	const struct unwcore_module_id *id = &module->identity.id;

	if (id->kind != UNWCORE_MODULE_KERNEL || !id->build_id_size)
		return module;
	for (unwcore_module *each = module->build->modules; each; each = each->next_in_build)
		if (each->unshared && each->identity.id.kind == id->kind &&
		    strcmp(each->identity.id.path, id->path) == 0)
			return each;
	return module;
}

struct uwc_contents *uwc_contents_for(unwcore_module *module, const struct uwc_elf *file)
{
	unwcore_store *store = module->identity.store;

	if (file && file->build_id_size)
		return shared_contents(module, file);
	pthread_mutex_lock(&store->lock);
	module = first_boot(module);
	if (!module->unshared)
		module->unshared = new_contents(store, 0);
	pthread_mutex_unlock(&store->lock);
	return module->unshared;
}

static int find_debug_file(struct uwc_binary *binary, struct uwc_elf **file)
{
	const struct uwc_view *view = (struct uwc_view *)binary;
	const unwcore_module *loader = view->contents->loader;
	bool is_kernel = binary->id->kind == UNWCORE_MODULE_KERNEL;
	int error = uwc_supply_open(view->module, UNWCORE_ROLE_DEBUG, file);

	if (error && error != UNWCORE_E_NO_MEMORY && is_kernel)
		error = uwc_supply_open(view->module, UNWCORE_ROLE_BINARY, file);
	if (!error || error == UNWCORE_E_NO_MEMORY)
		return error;
	error = is_kernel ? uwc_find_kernel_image(binary->finder, binary->id, file)
			  : uwc_find_debug(binary->finder, &loader->identity.id, loader->live_pid,
					   binary->file, file);
	if (error == UNWCORE_E_NO_MEMORY)
		return error;

	uint64_t size = error ? 0 : (*file)->size;
	uint64_t earlier_size = atomic_exchange(&view->contents->debug_file_size, size);

	if (earlier_size && earlier_size != size)
		uwc_log(binary->finder->options, UNWCORE_LOG_WARNING,
			"%s: its debug file changed or went away while in use, so frames and names "
			"may be missing",
			loader->identity.id.path);
	return error;
}

/* Only naming needs the kernel's images, so each is held as the debug file of its module. */
static int open_debug_file(struct uwc_binary *binary, struct uwc_elf **file)
{
	int error = find_debug_file(binary, file);
	bool needs_link = !error && (binary->id->kind == UNWCORE_MODULE_KERNEL
					     ? (*file)->header.e_type == ET_REL
					     : uwc_is_kernel_module(*file));

	return needs_link ? uwc_link_kernel_module(file) : error;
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
	is_loaded = is_loaded && UWC_ARRAY_ADD(NULL, store->loaded, contents);
	pthread_mutex_unlock(&store->lock);
	if (!is_loaded) {
		free(binary->segments);
		close_view(store, &contents->unwinding);
		return false;
	}
	store->loads++;
	contents->loader = module;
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
	struct uwc_contents **place = store->loaded.items;

	while (*place != contents)
		place++;
	*place = store->loaded.items[--store->loaded.count];
	pthread_mutex_unlock(&store->lock);
}
