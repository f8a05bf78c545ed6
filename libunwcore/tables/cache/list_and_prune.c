/* SPDX-License-Identifier: MIT */
/* Listing and pruning the rule cache. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "tables/cache/folder.h"
#include "tables/cache/rule_cache.h"

static int describe(const struct uwc_cache_file *file,
		    void (*visit)(void *context, const struct unwcore_cache_entry *entry),
		    void *context)
{
	struct uwc_cache_entry view;
	int status = uwc_cache_load(file->path, &view);
	struct unwcore_cache_entry entry = {
		.size = sizeof(entry),
		.status = status,
		.path = file->path,
		.section = status ? "" : uwc_cache_section(&view),
		.build_id = view.key.id,
		.build_id_size = status || view.key.id_is_hash ? 0 : view.key.id_size,
		.format_version = status == UNWCORE_E_DAMAGED ? 0 : view.version,
		.bytes = file->size,
		.functions = status ? 0 : view.counts[UWC_CACHE_FUNCTIONS],
		.last_used = (int64_t)(file->last_used_ns / 1000000000),
	};

	if (status != UNWCORE_E_NO_MEMORY && status != UNWCORE_E_NOT_FOUND)
		visit(context, &entry);
	free(view.bytes);
	return status == UNWCORE_E_NO_MEMORY ? status : 0;
}

int uwc_cache_list(const char *dir,
		   void (*visit)(void *context, const struct unwcore_cache_entry *entry),
		   void *context)
{
	struct uwc_cache_listing listing = { 0 };
	int error = uwc_cache_scan(dir, NULL, &listing);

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

int uwc_cache_prune(const char *dir, uint64_t max_bytes)
{
	struct removal removal = { 0 };
	int result = uwc_cache_list(dir, remove_if_damaged, &removal);

	if (result == 0)
		result = uwc_cache_trim(dir, max_bytes);
	if (result >= 0 && removal.cause) {
		errno = removal.cause;
		return UNWCORE_E_IO;
	}
	return result < 0 ? result : result + removal.count;
}
