/* SPDX-License-Identifier: MIT */
/* Choosing a kallsyms file, which is only of use if it is the recorded kernel's. */
#include <stdio.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "find/kernel.h"
#include "find/pack.h"
#include "find/search.h"

#define PEEK_BYTES 1024

static int open_in_cache(const struct unwcore_store_options *options, const char *root,
			 const char *cache, const char *hex)
{
	char paths[3][PATH_MAX];
	int fd = UNWCORE_E_NOT_FOUND;

	/* The first is a link to the second. In old caches the third is the file itself. */
	snprintf(paths[0], PATH_MAX, "%s/.build-id/%.2s/%s/kallsyms", cache, hex, hex + 2);
	snprintf(paths[1], PATH_MAX, "%s/[kernel.kallsyms]/%s/kallsyms", cache, hex);
	snprintf(paths[2], PATH_MAX, "%s/[kernel.kallsyms]/%s", cache, hex);
	for (size_t i = 0; i < UWC_COUNT(paths) && fd == UNWCORE_E_NOT_FOUND; i++)
		fd = uwc_open_under(options, root, paths[i]);
	return fd;
}

static int open_cached(const struct unwcore_store_options *options,
		       const struct unwcore_module_id *id)
{
	char hex[UWC_HEX_ID_SIZE];
	struct uwc_tree cache;
	int fd = UNWCORE_E_NOT_FOUND;

	uwc_hex_id(id->build_id, id->build_id_size, hex);
	for (size_t i = 0; fd == UNWCORE_E_NOT_FOUND && uwc_build_id_cache(options, i, &cache); i++)
		fd = open_in_cache(options, cache.root, cache.top, hex);
	return fd;
}

/* To a reader without privileges the kernel shows only zeros. Its first few symbols may be at 0. */
static bool shows_addresses(int fd)
{
	char text[PEEK_BYTES + 1] = "";

	uwc_read_at(fd, text, PEEK_BYTES, 0);
	for (const char *line = text; line; line = strchr(line, '\n')) {
		line += strspn(line, "\n0");
		if (*line && *line != ' ')
			return true;
	}
	return false;
}

static int open_running(const struct unwcore_store_options *options,
			const struct unwcore_module_id *id)
{
	if (options->flags & UNWCORE_STORE_NO_HOST_FILES)
		return UNWCORE_E_NOT_FOUND;
	errno = 0;
	if (uwc_is_running_kernel(id))
		return uwc_open_under(options, NULL, "/proc/kallsyms");
	return uwc_warn_if_exhausted(options, errno, "/proc/kallsyms") ? UNWCORE_E_NO_MEMORY
								       : UNWCORE_E_NOT_FOUND;
}

static int open_named(const struct unwcore_store_options *options)
{
	int fd = uwc_open_under(options, NULL, options->kallsyms);

	if (fd == UNWCORE_E_NOT_FOUND)
		uwc_log(options, UNWCORE_LOG_WARNING, "%s: %s, so it gives no kernel names",
			options->kallsyms,
			errno == EINVAL ? "it is not a regular file" : strerror(errno));
	return fd;
}

static int open_best(struct uwc_finder *finder, const struct unwcore_module_id *id)
{
	const struct unwcore_store_options *options = finder->options;

	if (options->kallsyms)
		return open_named(options);

	int cached = uwc_answer_open(
		finder, uwc_recall(finder, uwc_question_about(UWC_TOPIC_KALLSYMS, id)));

	if (cached == UNWCORE_E_NOT_FOUND && id->build_id_size)
		cached = open_cached(options, id);
	if (cached == UNWCORE_E_NO_MEMORY || (cached >= 0 && shows_addresses(cached)))
		return cached;

	int running = open_running(options, id);

	if (running == UNWCORE_E_NOT_FOUND)
		return cached;
	if (cached >= 0)
		close(cached);
	return running;
}

bool uwc_has_named_kernel(const struct uwc_finder *finder)
{
	return finder->options->kallsyms || finder->options->vmlinux ||
	       (finder->pack && finder->pack->has_named_kernel);
}

int uwc_find_kallsyms(struct uwc_finder *finder, const struct unwcore_module_id *id)
{
	int fd = open_best(finder, id);

	if (uwc_has_named_kernel(finder))
		uwc_tell(finder, (struct uwc_host_question){ .topic = UWC_TOPIC_NAMED_KERNEL },
			 (struct uwc_finding){ .number = 1 });
	if (fd >= 0)
		uwc_tell(finder, uwc_question_about(UWC_TOPIC_KALLSYMS, id),
			 (struct uwc_finding){ .fd = &fd });
	return fd;
}

bool uwc_has_own_kallsyms(struct uwc_finder *finder, const struct unwcore_module_id *id)
{
	int fd = finder->options->kallsyms ? -1 : uwc_find_kallsyms(finder, id);
	bool is_usable = fd >= 0 && shows_addresses(fd);

	if (fd >= 0)
		close(fd);
	return is_usable;
}
