/* SPDX-License-Identifier: MIT */
/* From a module's identity to its locked contents. */
#include <stdio.h>
#include <string.h>

#include "base/sized.h"
#include "find/find.h"
#include "store/store.h"

#define TRIES_BEFORE_SLEEP 1000

static struct uwc_contents *new_contents(unwcore_store *store, uint64_t file_size)
{
	struct uwc_contents *contents = uwc_arena_alloc(&store->arena, sizeof(*contents));

	if (contents) {
		*contents = (struct uwc_contents){ .file_size = file_size };
		uwc_mutex_init(&contents->lock);
	}
	return contents;
}

/* Where the contents of this file belong. The store must be locked. */
static struct uwc_contents *contents_for(unwcore_module *module, const struct uwc_elf *file)
{
	unwcore_store *store = module->identity.store;
	struct uwc_contents *contents;

	if (!file || !file->build_id_size) {
		if (!module->unshared)
			module->unshared = new_contents(store, 0);
		return module->unshared;
	}
	module->found = uwc_store_link(store, file->build_id, file->build_id_size);
	if (!module->found)
		return NULL;
	for (contents = module->found->contents; contents; contents = contents->next_in_link)
		if (contents->file_size == file->size)
			return contents;
	contents = new_contents(store, file->size);
	if (contents) {
		contents->next_in_link = module->found->contents;
		module->found->contents = contents;
	}
	return contents;
}

static int open_binary(unwcore_module *module, struct uwc_elf **file, char *problem)
{
	const struct uwc_link *found = module->found;
	int error = uwc_supply_open(module, UNWCORE_ROLE_BINARY, file);

	if (!error || error == UNWCORE_E_NO_MEMORY)
		return error;
	error = uwc_find_binary(module->identity.store->finder, &module->identity.id, file,
				problem);
	if (!error && found && !uwc_elf_has_id(*file, found->build_id, found->build_id_size)) {
		uwc_elf_close(*file);
		snprintf(problem, UNWCORE_MAX_MESSAGE, "replaced by another build while in use");
		error = UNWCORE_E_MISMATCH;
	}
	return error;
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

	if (!error)
		return true;
	*file = NULL;
	if (error == UNWCORE_E_NO_MEMORY)
		return false;
	module->status = error;
	module->problem = strdup(problem);
	uwc_log(module->identity.store, UNWCORE_LOG_WARNING, "%s: %s", id->path, problem);
	return true;
}

/* Contents are mostly held for a microsecond, and sleeping for them costs ten. */
static void lock_soon(pthread_mutex_t *lock)
{
	for (unsigned tries = 0; tries < TRIES_BEFORE_SLEEP; tries++)
		if (pthread_mutex_trylock(lock) == 0)
			return;
	pthread_mutex_lock(lock);
}

static struct uwc_contents *lock_if_loaded(unwcore_module *module)
{
	struct uwc_contents *contents = module->contents;

	if (!contents)
		return NULL;
	lock_soon(&contents->lock);
	if (contents->loaded)
		return contents;
	pthread_mutex_unlock(&contents->lock);
	return NULL;
}

/* The module must be locked. */
static struct uwc_contents *lock_after_loading(unwcore_module *module)
{
	unwcore_store *store = module->identity.store;
	struct uwc_contents *contents = lock_if_loaded(module);
	struct uwc_elf *file;

	if (contents || !search(module, &file))
		return contents;

	pthread_mutex_lock(&store->lock);
	contents = contents_for(module, file);
	pthread_mutex_unlock(&store->lock);
	if (!contents) {
		uwc_elf_close(file);
		return NULL;
	}

	pthread_mutex_lock(&contents->lock);
	if (contents->loaded) {
		uwc_elf_close(file);
	} else if (uwc_contents_load(contents, module, file) < 0) {
		pthread_mutex_unlock(&contents->lock);
		return NULL;
	}
	module->contents = contents;
	return contents;
}

struct uwc_binary *uwc_module_lock(unwcore_module *module)
{
	struct uwc_contents *contents = lock_if_loaded(module);

	if (!contents) {
		pthread_mutex_lock(&module->lock);
		contents = lock_after_loading(module);
		pthread_mutex_unlock(&module->lock);
	}
	if (!contents)
		return NULL;
	contents->binary.module = module;
	return &contents->binary;
}

struct uwc_elf *uwc_binary_debug_file(struct uwc_binary *binary)
{
	struct uwc_contents *contents = (struct uwc_contents *)binary;
	const struct uwc_identity *identity = &binary->module->identity;

	if (contents->debug_searched)
		return contents->debug;

	struct uwc_elf *file;
	int error = uwc_supply_open(binary->module, UNWCORE_ROLE_DEBUG, &file);

	if (error && error != UNWCORE_E_NO_MEMORY)
		error = uwc_find_debug(identity->store->finder, &identity->id, binary->file, &file);
	contents->debug_searched = error != UNWCORE_E_NO_MEMORY;
	binary->starved |= !contents->debug_searched;
	if (!error) {
		contents->debug = file;
		contents->own_bytes += uwc_elf_bytes(file);
	}
	return contents->debug;
}

int unwcore_module_get_info(unwcore_module *module, struct unwcore_module_info *info)
{
	if (!module)
		return UNWCORE_E_INVALID;
	if (!module->contents) {
		struct uwc_binary *binary = uwc_module_lock(module);

		if (!binary)
			return UNWCORE_E_NO_MEMORY;
		uwc_module_unlock(binary);
	}

	const struct unwcore_module_id *id = &module->identity.id;
	struct unwcore_module_info now = { .kind = id->kind, .path = id->path };

	pthread_mutex_lock(&module->lock);
	const struct uwc_link *link = module->found ? module->found : module->link;

	now.build_id_size = link->build_id_size;
	memcpy(now.build_id, link->build_id, link->build_id_size);
	now.status = module->status;
	if (now.status)
		snprintf(now.problem, sizeof(now.problem), "%s",
			 module->problem ? module->problem : unwcore_strerror(now.status));
	pthread_mutex_unlock(&module->lock);
	return uwc_sized_out(info, &now, sizeof(now));
}

int64_t unwcore_module_read(unwcore_module *module, uint64_t file_offset, void *buffer, size_t size)
{
	if (!module || (size && !buffer))
		return UNWCORE_E_INVALID;

	struct uwc_binary *binary = uwc_module_lock(module);
	int64_t count = UNWCORE_E_NOT_FOUND;

	if (!binary)
		return UNWCORE_E_NO_MEMORY;
	if (binary->file)
		count = (int64_t)uwc_elf_read(binary->file, file_offset, buffer, size);
	uwc_module_unlock(binary);
	return count;
}
