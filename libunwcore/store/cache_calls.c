/* SPDX-License-Identifier: MIT */
/* The public calls that look after the rule cache on disk. */
#include <errno.h>

#include "store/lock.h"
#include "store/module.h"
#include "tables/cache/rule_cache.h"

static const char *cache_dir_of(const unwcore_store *store)
{
	return store ? uwc_store_options(store)->cache_dir : NULL;
}

static int why_no_file(unwcore_module *module)
{
	struct unwcore_module_info info = { .size = sizeof(info) };
	int error = unwcore_module_get_info(module, &info);

	if (error)
		return error;
	return info.status ? info.status : UNWCORE_E_NOT_FOUND;
}

int unwcore_cache_add(unwcore_module *module)
{
	if (!module || !cache_dir_of(uwc_module_identity(module)->store))
		return UNWCORE_E_INVALID;

	struct uwc_binary *binary = uwc_module_lock(module);
	bool has_file = binary && binary->file;
	int result = has_file ? uwc_cache_add(binary) : 0;
	int cause = errno;

	if (!uwc_module_unlock(binary))
		return UNWCORE_E_NO_MEMORY;
	errno = cause;
	return has_file ? result : why_no_file(module);
}

int unwcore_cache_list(unwcore_store *store,
		       void (*visit)(void *context, const struct unwcore_cache_entry *entry),
		       void *context)
{
	const char *dir = cache_dir_of(store);

	return dir && visit ? uwc_cache_list(dir, visit, context) : UNWCORE_E_INVALID;
}

int unwcore_cache_prune(unwcore_store *store, uint64_t max_bytes)
{
	const char *dir = cache_dir_of(store);

	return dir ? uwc_cache_prune(dir, max_bytes) : UNWCORE_E_INVALID;
}
