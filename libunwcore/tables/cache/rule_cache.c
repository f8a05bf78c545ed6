/* SPDX-License-Identifier: MIT */
/* A module's tables in the rule cache: found by their source, or by build-id once that is gone. */
#include "tables/cache/rule_cache.h"

#include <errno.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/log.h"
#include "base/map.h"
#include "tables/cache/folder.h"

#define HASH_CHUNK_BYTES 16384
#define ANY_KIND (-1)

static const char *dir_of(const struct uwc_binary *binary)
{
	return binary->finder->options->cache_dir;
}

static int hash_file(const struct uwc_elf *file, struct uwc_cache_key *key)
{
	XXH3_state_t *state = XXH3_createState();
	uint8_t chunk[HASH_CHUNK_BYTES];
	XXH128_canonical_t hash;
	size_t count;

	if (!state)
		return UNWCORE_E_NO_MEMORY;
	XXH3_128bits_reset(state);
	for (uint64_t at = 0; (count = uwc_elf_read(file, at, chunk, sizeof(chunk))); at += count)
		XXH3_128bits_update(state, chunk, count);
	XXH128_canonicalFromHash(&hash, XXH3_128bits_digest(state));
	XXH3_freeState(state);
	memcpy(key->id, &hash, sizeof(hash));
	key->id_size = sizeof(hash);
	key->id_is_hash = true;
	return 0;
}

/* The file's own build-id, or else the recorded one; its size may be 0. */
static struct uwc_cache_key key_of(const struct uwc_binary *binary)
{
	const struct unwcore_module_id *id = binary->id;
	const struct uwc_elf *file = binary->file;
	struct uwc_cache_key key = { .id_size = file ? file->build_id_size : id->build_id_size };

	if (key.id_size)
		memcpy(key.id, file ? file->build_id : id->build_id, key.id_size);
	return key;
}

/* The starts count too, since they may come from an index outside the section. */
static uint64_t hash_source(const struct uwc_table *table)
{
	uint64_t hash = uwc_hash(table->source.data, table->source.size) + table->kind;

	for (size_t i = 0; i < table->count; i++)
		hash = uwc_mix((hash ^ hash >> 32) + table->ops->start(table, i));
	return hash;
}

static bool has_same_id(const struct uwc_cache_key *stored, const struct uwc_cache_key *wanted)
{
	struct uwc_elf file = { .build_id_size = stored->id_size };

	memcpy(file.build_id, stored->id, sizeof(file.build_id));
	return stored->id_is_hash == wanted->id_is_hash &&
	       uwc_elf_has_id(&file, wanted->id, wanted->id_size);
}

/* An entry is also what stands in for the binary later, so its layout has to be this one. */
static bool is_current(const struct uwc_cache_entry *view, const struct uwc_binary *binary,
		       const struct uwc_cache_key *key)
{
	if (view->revision != UWC_CACHE_REVISION || !has_same_id(&view->key, key) ||
	    view->key.kind != key->kind || view->arch != binary->arch ||
	    view->entry_point != binary->entry ||
	    view->counts[UWC_CACHE_SEGMENTS] != binary->segment_count)
		return false;
	for (size_t i = 0; i < binary->segment_count; i++) {
		struct uwc_segment segment = uwc_cache_segment(view, i);

		if (memcmp(&segment, &binary->segments[i], sizeof(segment)) != 0)
			return false;
	}
	return true;
}

static int compile_and_save(struct uwc_binary *binary, struct uwc_table *table,
			    const struct uwc_cache_key *key, const char *path,
			    struct uwc_cache_entry *loaded)
{
	const struct unwcore_store_options *options = binary->finder->options;
	int error = uwc_cache_make_folders(path);

	if (!error)
		error = uwc_cache_encode(binary, key, table, loaded);
	if (!error &&
	    (uwc_elf_check_changed(binary->file) || uwc_elf_check_changed(binary->debug_file)))
		error = UNWCORE_E_MISMATCH;
	if (!error && loaded->size > options->cache_dir_bytes)
		error = UNWCORE_E_LIMIT;
	if (!error)
		error = uwc_cache_save(path, loaded->bytes, loaded->size);
	if (!error)
		uwc_cache_trim(options->cache_dir, options->cache_dir_bytes);
	return error;
}

/* Returns 0 once the table is on disk. Free loaded->bytes in any case. */
static int secure(struct uwc_binary *binary, struct uwc_table *table,
		  struct uwc_cache_entry *loaded)
{
	struct uwc_cache_key key = key_of(binary);
	int error = key.id_size ? 0 : hash_file(binary->file, &key);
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
	char text[128];

	if (!dir_of(binary))
		return table;

	int error = secure(binary, table, &loaded);

	if (error == UNWCORE_E_IO && binary->counters->disk_failures++ == 0)
		uwc_log(binary->finder->options, UNWCORE_LOG_WARNING,
			"cannot write to the cache %s: %s", dir_of(binary),
			strerror_r(errno, text, sizeof(text)));
	if (!uwc_allocated(&binary->account, error != UNWCORE_E_NO_MEMORY) || error) {
		free(loaded.bytes);
		return table;
	}
	table->ops->destroy(table);
	return uwc_cache_table(&binary->account, &loaded);
}

static bool is_better(const struct uwc_cache_entry *view, const struct uwc_cache_entry *other)
{
	if (view->key.kind != other->key.kind)
		return view->key.kind < other->key.kind;
	if (view->revision != other->revision)
		return view->revision > other->revision;
	return view->counts[UWC_CACHE_ROWS] > other->counts[UWC_CACHE_ROWS];
}

/* The fullest entry for the module's build-id. False if there is none or memory runs out. */
static bool load_best(struct uwc_binary *binary, int kind, struct uwc_cache_entry *best)
{
	struct uwc_cache_listing listing = { 0 };
	struct uwc_cache_key key = key_of(binary);
	const char *best_path = NULL;
	int error =
		dir_of(binary) && key.id_size ? uwc_cache_scan(dir_of(binary), &key, &listing) : 0;

	*best = (struct uwc_cache_entry){ 0 };
	for (size_t i = 0; i < listing.files.count && error != UNWCORE_E_NO_MEMORY; i++) {
		struct uwc_cache_entry next;

		if (listing.files.items[i].is_temporary)
			continue;
		error = uwc_cache_load(listing.files.items[i].path, &next);
		if (!error && has_same_id(&next.key, &key) &&
		    (kind == ANY_KIND || (next.key.kind == kind && next.arch == binary->arch)) &&
		    (!best->bytes || is_better(&next, best))) {
			free(best->bytes);
			*best = next;
			best_path = listing.files.items[i].path;
		} else {
			free(next.bytes);
		}
	}
	if (best_path)
		uwc_cache_touch(best_path);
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

bool uwc_cache_read_layout(struct uwc_binary *binary)
{
	uint32_t kind = binary->id->kind;
	struct uwc_cache_entry best;
	size_t count;

	if (!dir_of(binary) || (kind != UNWCORE_MODULE_FILE && kind != UNWCORE_MODULE_VDSO))
		return true;
	if (!load_best(binary, ANY_KIND, &best)) {
		binary->counters->disk_misses++;
		return !binary->account.out_of_memory;
	}
	count = best.counts[UWC_CACHE_SEGMENTS];
	binary->segments = calloc(UWC_MAX(count, 1), sizeof(binary->segments[0]));
	if (binary->segments) {
		for (size_t i = 0; i < count; i++)
			binary->segments[i] = uwc_cache_segment(&best, i);
		binary->segment_count = count;
		binary->arch = best.arch;
		binary->entry = best.entry_point;
	}
	free(best.bytes);
	return binary->segments != NULL;
}

/* Returns 1 if the source has a table and that is now on disk, 0 if it has none, or an error. */
static int add_source(struct uwc_binary *binary, enum uwc_source source, uint64_t *previous_hash)
{
	struct uwc_cache_entry loaded;
	struct uwc_table *table = uwc_table_open(binary, source);
	int error, cause;

	if (!table)
		return 0;
	error = secure(binary, table, &loaded);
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
