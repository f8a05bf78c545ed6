/* SPDX-License-Identifier: MIT */
/* A module's tables in the rule cache: found by their source, or by build-id once that is gone. */
#include "tables/cache/rule_cache.h"

#include <errno.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/log.h"
#include "base/map.h"
#include "tables/cache/folder.h"

#define ANY_KIND (-1)

static const char *dir_of(const struct uwc_binary *binary)
{
	return binary->finder->options->cache_dir;
}

/* The starts count too, since they may come from an index outside the section. */
static uint64_t hash_source(const struct uwc_table *table)
{
	uint64_t hash = uwc_hash(table->source.data, table->source.size) + table->kind;

	for (size_t i = 0; i < table->count; i++)
		hash = uwc_mix((hash ^ hash >> 32) + table->ops->start(table, i));
	return hash;
}

/* An entry is also what stands in for the binary later, so its layout has to be this one. */
static bool is_current(const struct uwc_cache_entry *decoded, const struct uwc_binary *binary,
		       const struct uwc_cache_key *key)
{
	if (decoded->revision != UWC_CACHE_REVISION || !uwc_cache_has_same_id(&decoded->key, key) ||
	    decoded->key.kind != key->kind || decoded->arch != binary->arch ||
	    decoded->entry_point != binary->entry ||
	    decoded->counts[UWC_CACHE_SEGMENTS] != binary->segment_count)
		return false;
	for (size_t i = 0; i < binary->segment_count; i++) {
		struct uwc_segment segment = uwc_cache_segment(decoded, i);

		if (memcmp(&segment, &binary->segments[i], sizeof(segment)) != 0)
			return false;
	}
	return true;
}

static int compile_and_save(struct uwc_binary *binary, struct uwc_table *table,
			    const struct uwc_cache_key *key, const char *path,
			    struct uwc_cache_entry *loaded)
{
	int error = uwc_cache_make_folders(path);

	if (!error)
		error = uwc_cache_encode(binary, key, table, loaded);
	return error ? error : uwc_cache_store(binary, path, loaded->bytes, loaded->size);
}

/* Returns 0 once the table is on disk. Free loaded->bytes in any case. */
static int load_or_compile(struct uwc_binary *binary, struct uwc_table *table,
			   struct uwc_cache_entry *loaded)
{
	struct uwc_cache_key key = uwc_cache_key_of(binary);
	int error = key.id_size ? 0 : uwc_cache_hash_file(binary->file, &key);
	char path[PATH_MAX];

	*loaded = (struct uwc_cache_entry){ 0 };
	if (error)
		return error;
	key.kind = table->kind;
	key.source_hash = hash_source(table);
	if (!uwc_cache_path(dir_of(binary), &key, path))
		return UNWCORE_E_IO;
	if (uwc_cache_load(path, loaded) == 0 && is_current(loaded, binary, &key)) {
		binary->counters->disk_hits++;
		uwc_cache_touch(path);
		return 0;
	}
	free(loaded->bytes);
	loaded->bytes = NULL;
	binary->counters->disk_misses++;
	return compile_and_save(binary, table, &key, path, loaded);
}

struct uwc_table *uwc_cache_replace_table(struct uwc_binary *binary, struct uwc_table *table)
{
	struct uwc_cache_entry loaded;

	if (!dir_of(binary))
		return table;

	int error = load_or_compile(binary, table, &loaded);

	if (error == UNWCORE_E_IO && binary->counters->disk_failures++ == 0)
		uwc_log(binary->finder->options, UNWCORE_LOG_WARNING,
			"cannot write to the cache %s: %s", dir_of(binary), strerror(errno));
	if (!uwc_allocated(&binary->account, error != UNWCORE_E_NO_MEMORY) || error) {
		free(loaded.bytes);
		return table;
	}
	table->ops->destroy(table);
	return uwc_cache_table(&binary->account, &loaded);
}

static bool is_better(const struct uwc_cache_entry *decoded, const struct uwc_cache_entry *other)
{
	if (decoded->key.kind != other->key.kind)
		return decoded->key.kind < other->key.kind;
	if (decoded->revision != other->revision)
		return decoded->revision > other->revision;
	return decoded->counts[UWC_CACHE_ROWS] > other->counts[UWC_CACHE_ROWS];
}

/* The fullest entry for the module's build-id. False if there is none or memory runs out. */
static bool load_best(struct uwc_binary *binary, int kind, struct uwc_cache_entry *best)
{
	struct uwc_cache_listing listing = { 0 };
	struct uwc_cache_key key = uwc_cache_key_of(binary);
	const char *best_path = NULL;
	int error = key.id_size ? uwc_cache_scan_readable(binary->finder, &key, &listing) : 0;

	*best = (struct uwc_cache_entry){ 0 };
	for (size_t i = 0; i < listing.files.count && error != UNWCORE_E_NO_MEMORY; i++) {
		struct uwc_cache_entry next;

		if (listing.files.items[i].is_temporary || listing.files.items[i].is_index)
			continue;
		error = uwc_cache_load(listing.files.items[i].path, &next);
		if (!error && uwc_cache_has_same_id(&next.key, &key) &&
		    (kind == ANY_KIND || (next.key.kind == kind && next.arch == binary->arch)) &&
		    (!best->bytes || is_better(&next, best))) {
			free(best->bytes);
			*best = next;
			best_path = listing.files.items[i].path;
		} else {
			free(next.bytes);
		}
	}
	if (best_path) {
		uwc_cache_touch(best_path);
		uwc_cache_tell_used(binary->finder, best_path);
	}
	uwc_cache_listing_clear(&listing);
	if (uwc_allocated(&binary->account, error != UNWCORE_E_NO_MEMORY))
		return best->bytes != NULL;
	free(best->bytes);
	return false;
}

struct uwc_table *uwc_cache_open_table(struct uwc_binary *binary, enum uwc_table_kind kind)
{
	struct uwc_cache_entry best;

	if (!load_best(binary, (int)kind, &best))
		return NULL;
	binary->counters->disk_hits++;
	return uwc_cache_table(&binary->account, &best);
}

/* Leaves the segments to be filled. False if out of memory. */
static bool start_layout(struct uwc_binary *binary, const struct uwc_arch *arch, uint64_t entry,
			 size_t segment_count)
{
	binary->segments = calloc(UWC_MAX(segment_count, 1), sizeof(binary->segments[0]));
	if (!binary->segments)
		return false;
	binary->segment_count = segment_count;
	binary->arch = arch;
	binary->entry = entry;
	return true;
}

/* A binary without unwind tables has no rules, but may have a name index. */
static bool read_layout_of_index(struct uwc_binary *binary)
{
	struct uwc_cache_listing listing = { 0 };
	struct uwc_cache_key key = uwc_cache_key_of(binary);
	int error = key.id_size ? uwc_cache_scan_readable(binary->finder, &key, &listing) : 0;

	for (size_t i = 0; i < listing.files.count && error != UNWCORE_E_NO_MEMORY; i++) {
		const struct uwc_cache_file *listed = &listing.files.items[i];
		struct uwc_index_file file;
		const struct uwc_index_header *header = &file.header;

		if (binary->segments || listed->is_temporary || !listed->is_index)
			continue;
		error = uwc_cache_open_index(listed->path, NULL, &file);
		if (!error && uwc_cache_has_same_id(&header->key, &key) &&
		    header->inputs.amounts[UWC_INPUT_CODE]) {
			uwc_cache_tell_used(binary->finder, listed->path);
			if (start_layout(binary, header->arch, header->entry_point,
					 header->segment_count))
				memcpy(binary->segments, header->segments,
				       header->segment_count * sizeof(binary->segments[0]));
			else
				error = UNWCORE_E_NO_MEMORY;
		}
		uwc_index_close(&file);
	}
	uwc_cache_listing_clear(&listing);
	return error != UNWCORE_E_NO_MEMORY;
}

bool uwc_cache_read_layout(struct uwc_binary *binary)
{
	uint32_t kind = binary->id->kind;
	struct uwc_cache_entry best;

	if (!uwc_cache_is_readable(binary->finder) ||
	    (kind != UNWCORE_MODULE_FILE && kind != UNWCORE_MODULE_VDSO))
		return true;
	if (!load_best(binary, ANY_KIND, &best)) {
		binary->counters->disk_misses++;
		return !binary->account.out_of_memory && read_layout_of_index(binary);
	}
	if (start_layout(binary, best.arch, best.entry_point, best.counts[UWC_CACHE_SEGMENTS]))
		for (size_t i = 0; i < binary->segment_count; i++)
			binary->segments[i] = uwc_cache_segment(&best, i);
	free(best.bytes);
	return binary->segments != NULL;
}

bool uwc_cache_measure(const char *dir, const struct unwcore_module_id *id, uint64_t *size)
{
	struct uwc_cache_listing listing = { 0 };
	struct uwc_cache_key key = uwc_cache_key_of(&(struct uwc_binary){ .id = id });
	int error = dir && key.id_size ? uwc_cache_scan(dir, &key, &listing) : 0;

	*size = 0;
	for (size_t i = 0; i < listing.files.count; i++)
		if (!listing.files.items[i].is_temporary)
			*size += listing.files.items[i].size;
	uwc_cache_listing_clear(&listing);
	return error != UNWCORE_E_NO_MEMORY;
}

/* Returns 1 if the source has a table and that is now on disk, 0 if it has none, or an error. */
static int add_source(struct uwc_binary *binary, enum uwc_source source, uint64_t *previous_hash)
{
	struct uwc_cache_entry loaded;
	struct uwc_table *table = uwc_table_open(binary, source);
	int error, cause;

	if (!table)
		return 0;
	error = load_or_compile(binary, table, &loaded);
	cause = errno;
	free(loaded.bytes);
	table->ops->destroy(table);
	errno = cause;
	/* The debug file may repeat the binary's own .debug_frame. */
	if (error || loaded.key.source_hash == *previous_hash)
		return error;
	*previous_hash = loaded.key.source_hash;
	return 1;
}

int uwc_cache_add(struct uwc_binary *binary)
{
	uint64_t previous_hash = 0;
	int count = 0;

	if (!binary->arch)
		return UNWCORE_E_UNSUPPORTED;
	for (enum uwc_source source = 0; source < UWC_SOURCE_COUNT; source++) {
		int added = add_source(binary, source, &previous_hash);

		if (added < 0)
			return added;
		count += added;
	}
	return count;
}
