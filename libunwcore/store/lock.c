/* SPDX-License-Identifier: MIT */
/* From a module to its locked binary, which is found and loaded on first use; and back. */
#include <stdio.h>

#include "binary/relocate.h"
#include "store/store.h"

#define TRIES_BEFORE_SLEEP 1000

/* After an eviction: whether `file` is the build that the module had before. */
static bool is_as_before(unwcore_module *module, const struct uwc_elf *file)
{
	const struct uwc_build *found = module->found;

	if (found)
		return uwc_elf_has_id(file, found->build_id, found->build_id_size);
	/* A callback may hand out a new copy each time. */
	if (!module->stamp.size || module->identity.store->options.find)
		module->stamp = file->stamp;
	return uwc_same_stamp(&module->stamp, &file->stamp);
}

static int open_binary(unwcore_module *module, struct uwc_elf **file, char *problem)
{
	unwcore_store *store = module->identity.store;
	const struct unwcore_module_id *id = &module->identity.id;
	int error = uwc_supply_open(module, UNWCORE_ROLE_BINARY, file);

	if (!error || error == UNWCORE_E_NO_MEMORY)
		return error;
	error = uwc_find_binary(&store->finder, id, module->live_pid, file, problem);

	bool was_spoilt = (error == UNWCORE_E_FORMAT || error == UNWCORE_E_DAMAGED) &&
			  (module->found || module->stamp.size);

	if (was_spoilt || (!error && !is_as_before(module, *file))) {
		uwc_elf_close(*file);
		snprintf(problem, UNWCORE_MAX_MESSAGE, "it was changed or replaced while in use");
		return UNWCORE_E_MISMATCH;
	}
	if (error)
		return error;

	const char *doubt = atomic_exchange(&module->doubt, NULL);

	if (doubt && (*file)->path && strstr((*file)->path, id->path))
		uwc_log(&store->options, UNWCORE_LOG_WARNING, "%s: %s", id->path, doubt);
	return 0;
}

/* Sets *file, to NULL if there is none. False if out of memory. */
static bool search(unwcore_module *module, struct uwc_elf **file)
{
	const struct unwcore_module_id *id = &module->identity.id;
	char problem[UNWCORE_MAX_MESSAGE] = "";

	*file = NULL;
	if (module->status || (id->kind != UNWCORE_MODULE_FILE && id->kind != UNWCORE_MODULE_VDSO))
		return true;

	int error = open_binary(module, file, problem);

	/* A module that is opened by its path, for an index of names, gets the kernel's layout too.
	 */
	if (!error && uwc_is_kernel_module(*file) && (error = uwc_link_kernel_module(file)))
		snprintf(problem, sizeof(problem), "it is a kernel module that cannot be read");
	if (!error)
		return true;
	*file = NULL;
	if (error == UNWCORE_E_NO_MEMORY)
		return false;
	module->problem = strdup(problem);
	if (!module->problem)
		return false;
	module->status = error;
	uwc_log(&module->identity.store->options, UNWCORE_LOG_WARNING, "%s: %s", id->path, problem);
	return true;
}

/* A view is mostly held for a microsecond, and sleeping for it costs ten. */
static void lock_soon(pthread_mutex_t *lock)
{
	for (unsigned tries = 0; tries < TRIES_BEFORE_SLEEP; tries++)
		if (pthread_mutex_trylock(lock) == 0)
			return;
	pthread_mutex_lock(lock);
}

/* Returns false, with the view unlocked, if its contents are not loaded. */
static bool lock_if_loaded(struct uwc_view *view)
{
	lock_soon(&view->lock);
	if (view->contents->is_loaded)
		return true;
	pthread_mutex_unlock(&view->lock);
	return false;
}

/* Returns the contents with their view for unwinding locked. The module must be locked. */
static struct uwc_contents *load(unwcore_module *module)
{
	struct uwc_contents *contents = module->contents;
	struct uwc_elf *file;

	if (contents && lock_if_loaded(&contents->unwinding))
		return contents;
	if (!search(module, &file))
		return NULL;
	contents = uwc_contents_for(module, file);
	if (!contents) {
		uwc_elf_close(file);
		return NULL;
	}

	pthread_mutex_lock(&contents->unwinding.lock);
	if (contents->is_loaded) {
		uwc_elf_close(file);
	} else if (!uwc_contents_load(contents, module, file)) {
		pthread_mutex_unlock(&contents->unwinding.lock);
		return NULL;
	}
	module->contents = contents;
	return contents;
}

static struct uwc_binary *enter(struct uwc_view *view, unwcore_module *module)
{
	view->module = module;
	view->binary.module = module;
	view->binary.id = &module->identity.id;
	return &view->binary;
}

/* Returns whether no allocation has failed. If one has, the parts may be wrong, and are dropped. */
static bool leave(unwcore_store *store, struct uwc_view *view)
{
	bool succeeded = !view->binary.account.out_of_memory;

	if (!succeeded)
		uwc_binary_forget(&view->binary);
	/* The count of loads serves as a clock: it changes seldom, so reading it is cheap. */
	atomic_store_explicit(&view->contents->last_used, store->loads, memory_order_relaxed);
	uwc_budget_charge(store, view);
	pthread_mutex_unlock(&view->lock);
	return succeeded;
}

struct uwc_binary *uwc_module_lock(unwcore_module *module)
{
	struct uwc_contents *contents = module->contents;

	if (!contents || !lock_if_loaded(&contents->unwinding)) {
		pthread_mutex_lock(&module->lock);
		contents = load(module);
		pthread_mutex_unlock(&module->lock);
	}
	return contents ? enter(&contents->unwinding, module) : NULL;
}

struct uwc_binary *uwc_module_lock_for_naming(unwcore_module *module)
{
	struct uwc_contents *contents = module->contents;
	bool is_locked = contents && lock_if_loaded(&contents->naming);

	/* Loading takes the other lock, which keeps the contents loaded while this one is tried. */
	while (!is_locked) {
		struct uwc_view *unwinding = (struct uwc_view *)uwc_module_lock(module);

		if (!unwinding)
			return NULL;
		contents = unwinding->contents;
		is_locked = pthread_mutex_trylock(&contents->naming.lock) == 0;
		leave(module->identity.store, unwinding);
		is_locked = is_locked || lock_if_loaded(&contents->naming);
	}
	if (contents->naming.module || uwc_contents_open_naming(contents, module))
		return enter(&contents->naming, module);
	pthread_mutex_unlock(&contents->naming.lock);
	return NULL;
}

bool uwc_module_unlock(struct uwc_binary *binary)
{
	struct uwc_view *view = (struct uwc_view *)binary;

	if (!view)
		return false;

	unwcore_store *store = view->module->identity.store;
	bool has_changed = (binary->file && binary->file->has_changed) ||
			   (binary->debug_file && binary->debug_file->has_changed);
	bool succeeded = leave(store, view);

	/* The next use then finds another copy of the build, or reports the module as missing. */
	if (has_changed)
		uwc_budget_try_evict(store, view->contents);
	uwc_budget_enforce(store, view->contents);
	return succeeded;
}

size_t uwc_module_unlock_and_read(struct uwc_binary *binary, uint64_t vaddr, void *buffer,
				  size_t size)
{
	struct uwc_view *view = (struct uwc_view *)binary;
	unwcore_store *store = view->module->identity.store;

	view->contents->readers++;
	leave(store, view);
	size = uwc_binary_read(binary, vaddr, buffer, size);
	view->contents->readers--;
	uwc_budget_enforce(store, view->contents);
	return size;
}
