/* SPDX-License-Identifier: MIT */
/* Files that the caller supplies, possibly after a module was found missing. */
#include <stdlib.h>
#include <string.h>

#include "base/sized.h"
#include "store/store.h"

/* Its build holds one reference, and each uwc_elf that is open on it another. */
struct uwc_supply {
	atomic_uint references;
	struct unwcore_file file;
	char path[];
};

void uwc_supply_unref(void *supply)
{
	struct uwc_supply *held = supply;

	if (!held || atomic_fetch_sub(&held->references, 1) != 1)
		return;
	if (held->file.release)
		held->file.release(held->file.context);
	free(held);
}

static int open_checked(const unwcore_module *module, const struct unwcore_file *given,
			struct uwc_elf **file)
{
	const struct unwcore_module_id *id = &module->identity.id;
	int error = uwc_elf_from_caller(given, file);

	if (error || !id->build_id_size || uwc_elf_has_id(*file, id->build_id, id->build_id_size))
		return error;
	uwc_elf_close(*file);
	return UNWCORE_E_MISMATCH;
}

int uwc_supply_open(unwcore_module *module, uint32_t role, struct uwc_elf **file)
{
	unwcore_store *store = module->identity.store;

	pthread_mutex_lock(&store->lock);
	struct uwc_supply *supply = module->build->supplied[role];

	if (supply)
		supply->references++;
	pthread_mutex_unlock(&store->lock);
	if (!supply)
		return UNWCORE_E_NOT_FOUND;

	struct unwcore_file borrowed = supply->file;

	borrowed.release = uwc_supply_unref;
	borrowed.context = supply;

	int error = open_checked(module, &borrowed, file);

	if (!error)
		(*file)->log = &store->options;
	return error;
}

/* Locks the module, and before it the view for naming of its contents, which it returns. */
static struct uwc_contents *lock_with_naming(unwcore_module *module)
{
	for (;;) {
		struct uwc_contents *contents = module->contents;

		if (contents)
			pthread_mutex_lock(&contents->naming.lock);
		pthread_mutex_lock(&module->lock);
		if (module->contents == contents)
			return contents;
		pthread_mutex_unlock(&module->lock);
		if (contents)
			pthread_mutex_unlock(&contents->naming.lock);
	}
}

/* Returns whether the module had been used. */
static bool forget(unwcore_module *module)
{
	struct uwc_contents *contents = lock_with_naming(module);

	module->contents = NULL;
	module->status = 0;
	free(module->problem);
	module->problem = NULL;
	module->stamp = (struct uwc_file_stamp){ 0 };
	if (contents) {
		pthread_mutex_lock(&contents->unwinding.lock);
		uwc_contents_drop(module->identity.store, contents);
		contents->debug_file_size = 0;
		pthread_mutex_unlock(&contents->unwinding.lock);
		pthread_mutex_unlock(&contents->naming.lock);
	}
	pthread_mutex_unlock(&module->lock);
	return contents != NULL;
}

void unwcore_module_retry(unwcore_module *module)
{
	if (!module)
		return;

	unwcore_store *store = module->identity.store;
	bool used = false;

	/* The list grows only at its head. */
	pthread_mutex_lock(&store->lock);
	unwcore_module *each = module->build->modules;
	pthread_mutex_unlock(&store->lock);

	for (; each; each = each->next_in_build)
		used |= forget(each);
	if (used)
		store->generation++;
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
	uwc_elf_close(opened);

	size_t path_size = given.path ? strlen(given.path) + 1 : 0;
	struct uwc_supply *supply = malloc(sizeof(*supply) + path_size);

	if (!supply)
		return UNWCORE_E_NO_MEMORY;
	atomic_init(&supply->references, 1);
	supply->file = given;
	supply->file.size = sizeof(given);
	if (given.path)
		supply->file.path = memcpy(supply->path, given.path, path_size);

	unwcore_store *store = module->identity.store;

	pthread_mutex_lock(&store->lock);
	struct uwc_supply *replaced = module->build->supplied[role];

	module->build->supplied[role] = supply;
	pthread_mutex_unlock(&store->lock);
	unwcore_module_retry(module);
	uwc_supply_unref(replaced);
	return 0;
}
