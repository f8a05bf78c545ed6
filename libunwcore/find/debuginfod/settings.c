/* SPDX-License-Identifier: MIT */
/* Reading the options, and the variables of debuginfod-client-config(7). */
#include "find/debuginfod/settings.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/strings.h"
#include "find/debuginfod.h"

#define DEFAULT_TIMEOUT_MS 15000
#define DEFAULT_DOWNLOAD_DIR_BYTES (UINT64_C(16) << 30)
#define MAX_BYTES_IN_MEMORY (UINT64_C(1) << 30)
#define SPACES " \t\r\n"

/* To libdebuginfod, a number that is not positive means no limit. */
static int64_t limit_from(const char *variable, int64_t unit, int64_t if_unset)
{
	const char *text = getenv(variable);

	if (!text || !*text)
		return if_unset;

	int64_t count = strtoll(text, NULL, 10);

	return count > 0 && count < INT64_MAX / unit ? count * unit : INT64_MAX;
}

static bool copy_string(struct uwc_fetch_settings *settings, const char *text, const char **copy)
{
	return !text || !*text ||
	       (*copy = uwc_arena_string(&settings->strings, text, strlen(text)));
}

static bool has_server(const struct uwc_fetch_settings *settings, const char *url)
{
	for (size_t i = 0; i < settings->server_count; i++)
		if (!strcmp(settings->urls[i], url))
			return true;
	return false;
}

static bool read_servers(const struct unwcore_store_options *options, const char *list,
			 struct uwc_fetch_settings *settings)
{
	for (; *(list += strspn(list, SPACES)); list += strcspn(list, SPACES)) {
		size_t length = strcspn(list, SPACES);
		const char *url = uwc_arena_string(&settings->strings, list,
						   length - (list[length - 1] == '/'));

		if (!url)
			return false;
		/* Such words set the policy on signatures for the servers that follow them. */
		if (uwc_starts_with(url, "ima:")) {
			settings->needs_signatures |= !strcmp(url, "ima:enforcing");
		} else if (settings->server_count == UWC_MAX_SERVERS) {
			uwc_log(options, UNWCORE_LOG_WARNING,
				"only the first %d debuginfod servers are used", UWC_MAX_SERVERS);
			break;
		} else if (!has_server(settings, url)) {
			settings->urls[settings->server_count++] = url;
		}
	}
	return true;
}

static bool read_environment(const struct unwcore_store_options *options,
			     struct uwc_fetch_settings *settings)
{
	const char *urls = getenv("DEBUGINFOD_URLS");

	settings->are_from_environment = true;
	settings->timeout_ms = limit_from("DEBUGINFOD_TIMEOUT", 1000, DEFAULT_TIMEOUT_MS);
	settings->max_time_ms = limit_from("DEBUGINFOD_MAXTIME", 1000, INT64_MAX);
	settings->max_file_bytes = limit_from("DEBUGINFOD_MAXSIZE", 1, INT64_MAX);
	return read_servers(options, urls ? urls : "", settings) &&
	       copy_string(settings, getenv("DEBUGINFOD_HEADERS_FILE"), &settings->headers_file);
}

bool uwc_read_fetch_settings(const struct unwcore_store_options *options,
			     struct uwc_fetch_settings *settings)
{
	*settings = (struct uwc_fetch_settings){
		.reads_client_cache = options->flags & UNWCORE_STORE_DEBUGINFOD,
		.retracts_misses = options->flags & UNWCORE_STORE_RETRACT_MISSES,
		.download_bytes = options->download_dir_bytes ? options->download_dir_bytes
							      : DEFAULT_DOWNLOAD_DIR_BYTES,
		.max_file_bytes = INT64_MAX,
		.timeout_ms = DEFAULT_TIMEOUT_MS,
		.max_time_ms = INT64_MAX,
		.miss_expiry_ms = options->miss_expiry_ms ? options->miss_expiry_ms
							  : UWC_DEFAULT_MISS_EXPIRY_MS,
	};
	if (options->debuginfod_urls) {
		if (!read_servers(options, options->debuginfod_urls, settings))
			return false;
	} else if (options->flags & UNWCORE_STORE_DEBUGINFOD &&
		   !read_environment(options, settings)) {
		return false;
	}
	if (!copy_string(settings, options->download_dir, &settings->download_dir))
		return false;
	if (!settings->download_dir)
		settings->download_bytes = UWC_MIN(settings->download_bytes, MAX_BYTES_IN_MEMORY);
	if (options->debuginfod_timeout_ms)
		settings->timeout_ms = options->debuginfod_timeout_ms;
	if (options->miss_expiry_ms == UNWCORE_NEVER_EXPIRE)
		settings->miss_expiry_ms = INT64_MAX;
	return true;
}
