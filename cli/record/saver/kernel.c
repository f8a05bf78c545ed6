/* SPDX-License-Identifier: MIT */
/*
 * A replay moves the symbols of the kernel, and of each module, to where the recording has that
 * code. So a kallsyms of any boot will do for a build, but only if that boot had loaded it. Each
 * module's build-id therefore gets a hard link to a copy that lists the module.
 */
#include "cli/record/saver/kernel.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "find/kernel.h"
#include "find/search.h"
#include "input/process/dsos.h"

static bool copy_kallsyms(struct saver_cache *cache, const char *path)
{
	int fd = uwc_open_regular("/proc/kallsyms");
	bool is_saved = fd >= 0 && cache_copy(cache, fd, NULL, path);

	if (fd >= 0)
		close(fd);
	return is_saved;
}

/* `fresh` is the copy that this recording has made, or "". Returns false if the cache fails. */
static bool save_for(struct saver_cache *cache, const char *module, char fresh[PATH_MAX])
{
	struct unwcore_store_options on_host = { 0 };
	struct unwcore_store_options in_cache = { .flags = UNWCORE_STORE_NO_HOST_FILES,
						  .buildid_dir = cache->dir };
	struct uwc_finder running = { .options = &on_host }, cached = { .options = &in_cache };
	uint8_t build_id[UNWCORE_MAX_BUILD_ID];
	struct unwcore_module_id id = { .kind = UNWCORE_MODULE_KERNEL,
					.build_id = build_id,
					.path = module };
	char path[PATH_MAX];

	id.build_id_size = uwc_read_running_id(&id, build_id);
	id.build_id_size = UWC_MIN(id.build_id_size, UWC_PERF_ID_SIZE);
	if (!id.build_id_size || uwc_has_own_kallsyms(&cached, &id) ||
	    !uwc_has_own_kallsyms(&running, &id))
		return true;

	struct cache_entry entry = { build_id, id.build_id_size, UWC_KERNEL_PATH, "kallsyms" };

	/* perf expects the link of a module's build-id to lead to its .ko, so that gets none. */
	if (uwc_is_kernel_proper(&id)
		    ? !cache_make_entry(cache, &entry) || !cache_find_entry(cache, &entry, path)
		    : !cache_make_unlinked_entry(cache, &entry, path))
		return false;
	if (*fresh && link(fresh, path) == 0)
		return true;
	memcpy(fresh, path, PATH_MAX);
	return copy_kallsyms(cache, path);
}

void save_kernel_symbols(struct saver_cache *cache)
{
	char fresh[PATH_MAX] = "", name[NAME_MAX + sizeof("[]")];
	bool goes_on = save_for(cache, UWC_KERNEL_PATH, fresh);
	DIR *modules = opendir("/sys/module");

	if (!modules)
		return;
	for (const struct dirent *entry; goes_on && (entry = readdir(modules));) {
		snprintf(name, sizeof(name), "[%s]", entry->d_name);
		goes_on = save_for(cache, name, fresh);
	}
	closedir(modules);
}
