/* SPDX-License-Identifier: MIT */
/* The public calls that look after the rule cache on disk. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "store/lock.h"
#include "store/module.h"
#include "tables/cache/folder.h"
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

static int add_tables(unwcore_module *module)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	bool has_file;
	int result, cause;

	do {
		has_file = binary && binary->file;
		result = has_file ? uwc_cache_add(binary) : 0;
		cause = errno;
	} while (uwc_module_await_file(&binary));
	if (!uwc_module_unlock(binary))
		return UNWCORE_E_NO_MEMORY;
	errno = cause;
	return has_file ? result : why_no_file(module);
}

int unwcore_cache_add(unwcore_module *module)
{
	struct uwc_operation operation;

	if (!module || !cache_dir_of(uwc_module_identity(module)->store))
		return UNWCORE_E_INVALID;
	uwc_operation_begin(&operation, NULL);
	return uwc_operation_end(&operation, add_tables(module));
}

/* These two check a file, and fill what it says of itself. They return its status. */

static int describe_rules(struct unwcore_cache_entry *entry, struct uwc_cache_key *key)
{
	struct uwc_cache_entry decoded;
	int status = uwc_cache_load(entry->path, &decoded);

	entry->format_version = decoded.version;
	if (status == 0) {
		entry->section = uwc_cache_section(&decoded);
		entry->functions = decoded.counts[UWC_CACHE_FUNCTIONS];
		*key = decoded.key;
	}
	free(decoded.bytes);
	return status;
}

static int describe_index(struct unwcore_cache_entry *entry, struct uwc_cache_key *key)
{
	struct uwc_index_file file;
	int status = uwc_cache_open_index(entry->path, NULL, &file);

	if (status == 0)
		status = uwc_index_verify(&file);
	entry->format_version = file.header.version;
	if (status == 0) {
		entry->section = "names";
		entry->functions = file.header.function_count;
		*key = file.header.key;
	}
	uwc_index_close(&file);
	return status;
}

static int describe(const struct uwc_cache_file *file,
		    void (*visit)(void *context, const struct unwcore_cache_entry *entry),
		    void *context)
{
	struct uwc_cache_key key = { 0 };
	struct unwcore_cache_entry entry = {
		.size = sizeof(entry),
		.path = file->path,
		.section = "",
		.build_id = key.id,
		.bytes = file->size,
		.last_used = (int64_t)(file->last_used_ns / 1000000000),
	};
	int status = file->is_index ? describe_index(&entry, &key) : describe_rules(&entry, &key);

	entry.status = status;
	entry.build_id_size = key.id_is_hash ? 0 : key.id_size;
	if (status == UNWCORE_E_DAMAGED)
		entry.format_version = 0;
	if (status != UNWCORE_E_NO_MEMORY && status != UNWCORE_E_NOT_FOUND)
		visit(context, &entry);
	return status == UNWCORE_E_NO_MEMORY ? status : 0;
}

int unwcore_cache_list(unwcore_store *store,
		       void (*visit)(void *context, const struct unwcore_cache_entry *entry),
		       void *context)
{
	struct uwc_cache_listing listing = { 0 };
	const char *dir = cache_dir_of(store);
	int error = dir && visit ? uwc_cache_scan(dir, NULL, &listing) : UNWCORE_E_INVALID;

	for (size_t i = 0; i < listing.files.count && !error; i++)
		if (!listing.files.items[i].is_temporary)
			error = describe(&listing.files.items[i], visit, context);
	uwc_cache_listing_clear(&listing);
	return error;
}

struct removal {
	int count;
	int cause; /* an errno */
};

/* An entry of a later format is not damaged: a newer unwcore may share the folder. */
static void remove_if_damaged(void *context, const struct unwcore_cache_entry *entry)
{
	struct removal *removal = context;

	if (entry->status != UNWCORE_E_DAMAGED)
		return;
	if (unlink(entry->path) == 0)
		removal->count++;
	else if (errno != ENOENT)
		removal->cause = errno;
}

int unwcore_cache_prune(unwcore_store *store, uint64_t max_bytes)
{
	struct removal removal = { 0 };
	int result = unwcore_cache_list(store, remove_if_damaged, &removal);

	if (result == 0)
		result = uwc_cache_trim(cache_dir_of(store), max_bytes);
	if (result >= 0 && removal.cause) {
		errno = removal.cause;
		return UNWCORE_E_IO;
	}
	return result < 0 ? result : result + removal.count;
}
