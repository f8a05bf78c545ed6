/* SPDX-License-Identifier: MIT */
/* Files that the caller supplies, possibly after a module was found missing. */
#include <stdlib.h>
#include <string.h>

#include "base/sized.h"
#include "store/store.h"

/* Each scope that has it holds one reference, and each uwc_elf that is open on it another. */
struct uwc_supply {
	atomic_uint references;
	uint32_t role;
	bool is_the_stores;
	/* Guarded by the shared lock. It is on offer to other scopes while one has it. */
	unsigned scope_count;
	struct uwc_list in_build;

	uint64_t size;
	struct unwcore_file file;
	char path[];
};

static void unref(void *supply)
{
	struct uwc_supply *held = supply;

	if (!held || atomic_fetch_sub(&held->references, 1) != 1)
		return;
	if (held->file.release)
		held->file.release(held->file.context);
	free(held);
}

static enum uwc_loan loan_of(const struct unwcore_file *file)
{
	if (file->release)
		return UWC_LOAN_UNTIL_RELEASE;
	return file->kind == UNWCORE_FILE_PATH ? UWC_LOAN_NONE : UWC_LOAN_UNTIL_SCOPE_ENDS;
}

enum uwc_loan uwc_loan_of(const struct uwc_elf *file)
{
	const struct uwc_supply *supply = file->release == unref ? file->context : NULL;

	if (supply)
		return supply->is_the_stores ? UWC_LOAN_NONE : loan_of(&supply->file);
	if (file->release)
		return file->release == free && file->context == file->bytes
			       ? UWC_LOAN_NONE
			       : UWC_LOAN_UNTIL_RELEASE;
	return file->owns_fd ? UWC_LOAN_NONE : UWC_LOAN_UNTIL_SCOPE_ENDS;
}

/* A file is given to a build; or, where there is no build-id, to one module. */
static uint64_t key_of(const unwcore_module *module, const struct uwc_build *build, uint32_t role)
{
	return (build ? (uintptr_t)build : (uintptr_t)module) + role;
}

/* That of the module's scope, or else that of the store. Needs the shared lock. */
static struct uwc_supply *supply_for(unwcore_module *module, uint32_t role)
{
	const unwcore_store *scope = module->identity.store, *store = scope->shared->store;
	const struct uwc_build *build = module->build;
	struct uwc_supply *own =
		uwc_map_find(&scope->supplies, key_of(module, build, role), NULL, NULL);

	if (own || !build || !store->supplies.count)
		return own;
	build = uwc_build_find(store->shared, NULL, build->build_id, build->build_id_size);
	return uwc_map_find(&store->supplies, key_of(module, build, role), NULL, NULL);
}

uint64_t uwc_supply_size(unwcore_module *module, uint32_t role)
{
	const struct uwc_supply *supply = supply_for(module, role);

	return supply ? supply->size : 0;
}

/* Each of these two needs the shared lock. The first is false if out of memory. */

static bool hold(unwcore_module *module, struct uwc_supply *supply)
{
	if (!uwc_map_add(&module->identity.store->supplies,
			 key_of(module, module->build, supply->role), supply))
		return false;
	supply->references++;
	supply->scope_count++;
	return true;
}

static void withdraw(struct uwc_supply *supply)
{
	if (!--supply->scope_count)
		uwc_list_remove(&supply->in_build);
}

static int open_checked(const unwcore_module *module, const struct unwcore_file *given,
			struct uwc_elf **file)
{
	const struct unwcore_module_id *id = &module->identity.id;
	int error = uwc_elf_from_caller(given, file);

	if (error || !id->build_id_size || uwc_elf_has_id(*file, id->build_id, id->build_id_size))
		return error;
	uwc_elf_close(*file);
	*file = NULL;
	return UNWCORE_E_MISMATCH;
}

int uwc_supply_open(unwcore_module *module, uint32_t role, struct uwc_elf **file)
{
	struct uwc_shared *shared = uwc_shared_of(module);

	pthread_mutex_lock(&shared->lock);
	struct uwc_supply *supply = supply_for(module, role);

	if (supply)
		supply->references++;
	pthread_mutex_unlock(&shared->lock);
	if (!supply)
		return UNWCORE_E_NOT_FOUND;

	struct unwcore_file borrowed = supply->file;

	borrowed.release = unref;
	borrowed.context = supply;

	int error = open_checked(module, &borrowed, file);

	if (!error)
		(*file)->log = &shared->store->options;
	return error;
}

/* A file that another scope may adopt. One without `release` is gone when its own scope ends. */
static struct uwc_supply *on_offer(const struct uwc_build *build, uint32_t role)
{
	UWC_LIST_EACH (link, &build->supplies) {
		struct uwc_supply *supply = UWC_LIST_ITEM(link, struct uwc_supply, in_build);

		if (supply->role == role && loan_of(&supply->file) != UWC_LOAN_UNTIL_SCOPE_ENDS)
			return supply;
	}
	return NULL;
}

int uwc_supply_adopt(unwcore_module *module, uint32_t role, struct uwc_elf **file)
{
	struct uwc_shared *shared = uwc_shared_of(module);
	int error = UNWCORE_E_NOT_FOUND;

	pthread_mutex_lock(&shared->lock);
	struct uwc_supply *supply =
		module->build && !supply_for(module, role) ? on_offer(module->build, role) : NULL;

	if (supply)
		error = hold(module, supply) ? 0 : UNWCORE_E_NO_MEMORY;
	pthread_mutex_unlock(&shared->lock);
	return error ? error : uwc_supply_open(module, role, file);
}

void uwc_supplies_clear(unwcore_store *store)
{
	pthread_mutex_lock(&store->shared->lock);
	for (size_t i = 0; i < store->supplies.capacity; i++)
		if (store->supplies.slots[i].value)
			withdraw(store->supplies.slots[i].value);
	pthread_mutex_unlock(&store->shared->lock);
	uwc_map_clear(&store->supplies, unref);
}

/* Makes it the scope's, in place of any other. False if out of memory. */
static bool install(unwcore_module *module, struct uwc_supply *supply)
{
	unwcore_store *store = module->identity.store;
	uint64_t key = key_of(module, module->build, supply->role);

	pthread_mutex_lock(&store->shared->lock);
	struct uwc_supply *replaced = uwc_map_find(&store->supplies, key, NULL, NULL);
	bool is_held = hold(module, supply);

	if (is_held && module->build)
		uwc_list_append(&module->build->supplies, &supply->in_build);
	if (is_held && replaced) {
		uwc_map_remove(&store->supplies, key, replaced);
		withdraw(replaced);
	}
	pthread_mutex_unlock(&store->shared->lock);
	if (is_held) {
		uwc_build_search_again(module);
		unref(replaced);
	}
	return is_held;
}

int unwcore_module_supply(unwcore_module *module, uint32_t role, const struct unwcore_file *file)
{
	struct unwcore_file given;
	int error = uwc_sized_in(&given, sizeof(given), file);

	if (error)
		return error;
	if (!module || !file)
		return UNWCORE_E_INVALID;
	if (role >= UWC_ROLES)
		return UNWCORE_E_UNSUPPORTED;

	struct unwcore_file trial = given;
	struct uwc_elf *opened;

	trial.release = NULL;
	error = open_checked(module, &trial, &opened);
	if (error)
		return error;

	uint64_t size = opened->size;
	size_t path_size = given.path ? strlen(given.path) + 1 : 0;
	struct uwc_supply *supply = calloc(1, sizeof(*supply) + path_size);

	uwc_elf_close(opened);
	if (!supply)
		return UNWCORE_E_NO_MEMORY;
	supply->role = role;
	supply->is_the_stores = !module->identity.store->number;
	supply->size = size;
	supply->file = given;
	supply->file.size = sizeof(given);
	if (given.path)
		supply->file.path = memcpy(supply->path, given.path, path_size);
	if (install(module, supply))
		return 0;
	free(supply);
	return UNWCORE_E_NO_MEMORY;
}
