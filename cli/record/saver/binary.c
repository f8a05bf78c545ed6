/* SPDX-License-Identifier: MIT */
#include "cli/record/saver/binary.h"

#include "base/io.h"
#include "base/map.h"
#include "find/saved.h"

struct binary_key binary_key_of(const struct unwcore_module_id *id, uint32_t role)
{
	struct binary_key key = { .role = role, .id_size = id->build_id_size };

	if (id->build_id_size) {
		memcpy(key.id, id->build_id, id->build_id_size);
	} else {
		key.path_hash = uwc_hash(id->path, strlen(id->path));
		key.inode = id->inode;
		key.generation = id->inode_generation;
	}
	return key;
}

struct unwcore_module_id binary_id_of(const struct recorded_binary *binary)
{
	return (struct unwcore_module_id){ .size = sizeof(struct unwcore_module_id),
					   .build_id = binary->key.id,
					   .build_id_size = binary->key.id_size,
					   .path = binary->path,
					   .inode = binary->key.inode,
					   .inode_generation = binary->key.generation };
}

static struct cache_entry entry_of(const struct recorded_binary *binary)
{
	const char *name = binary->key.role == UNWCORE_ROLE_DEBUG ? "debug"
			   : *binary->path == '['		  ? "vdso"
								  : "elf";

	return (struct cache_entry){ binary->key.id, binary->key.id_size, binary->path, name };
}

bool binary_path_of_copy(struct saver_cache *cache, const struct recorded_binary *binary,
			 char path[PATH_MAX])
{
	struct cache_entry entry = entry_of(binary);
	struct unwcore_module_id id = binary_id_of(binary);
	char name[UWC_SAVED_NAME_SIZE];

	return id.build_id_size
		       ? cache_find_entry(cache, &entry, path)
		       : cache_make_own_path(cache, uwc_saved_binary_name(&id, name), path);
}

/*
 * perf's own entries are hard links, which change with their originals. A smaller entry has been
 * stripped; but a container's file replaces none, since anyone can give a file any build-id.
 */
static bool is_cached(const struct recorded_binary *binary, const char *path)
{
	int fd = uwc_open_regular(path);
	struct uwc_elf *copy;

	if (fd < 0 || uwc_elf_from_fd(fd, NULL, &copy) != 0)
		return false;

	bool is_good = uwc_elf_has_id(copy, binary->key.id, binary->key.id_size) &&
		       uwc_elf_is_whole(copy) && !uwc_same_stamp(&copy->stamp, &binary->stamp) &&
		       (copy->size >= binary->stamp.size || binary->is_contained);

	uwc_elf_close(copy);
	return is_good;
}

bool binary_save(struct saver_cache *cache, const struct recorded_binary *binary, int fd)
{
	struct cache_entry entry = entry_of(binary);
	char path[PATH_MAX];

	if (!binary_path_of_copy(cache, binary, path))
		return false;
	if (entry.id_size && is_cached(binary, path))
		return true;
	return (!entry.id_size || cache_make_entry(cache, &entry)) &&
	       cache_copy(cache, fd, &binary->stamp, path);
}
