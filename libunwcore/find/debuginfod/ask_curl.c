/* SPDX-License-Identifier: MIT */
/* Asking the servers with libcurl, which tells how each of them has answered. */
#include <stdio.h>

#include "base/interrupt.h"
#include "base/io.h"
#include "base/log.h"
#include "find/debuginfod/ask.h"

static struct uwc_http_query query_for(const struct uwc_servers *servers, uint64_t set,
				       enum uwc_http_purpose purpose, const char *path)
{
	const struct uwc_fetch_settings *settings = &servers->settings;
	struct uwc_http_query query = {
		.purpose = purpose,
		.path = path,
		.headers_file = settings->headers_file,
		.timeout_ms = settings->timeout_ms,
		.max_time_ms = settings->max_time_ms,
		.max_bytes = settings->max_file_bytes,
		.count = settings->server_count,
	};

	for (size_t i = 0; i < query.count; i++)
		query.requests[i].server = set & uwc_server_bit(i) ? settings->urls[i] : NULL;
	return query;
}

static void note_replies(struct uwc_servers *servers, const struct uwc_http_query *query,
			 int64_t start_ms, const struct unwcore_store_options *log)
{
	for (size_t i = 0; i < query->count; i++) {
		struct uwc_server_report report = { .reply = query->requests[i].reply,
						    .problem = query->requests[i].problem,
						    .is_probe = query->purpose == UWC_HTTP_PROBE,
						    .start_ms = start_ms };

		uwc_servers_note(servers, i, &report);
		uwc_server_warn(&servers->list[i], &report, log);
	}
}

/* Asks for the front page, which a server sends at once even while its files are slow. */
int uwc_probe_suspects(struct uwc_servers *servers, uint64_t among,
		       const struct unwcore_store_options *log)
{
	uint64_t set = uwc_servers_claim_probes(servers, among);

	if (!set)
		return 0;

	struct uwc_http_query query = query_for(servers, set, UWC_HTTP_PROBE, "");
	int64_t start_ms = uwc_now_ms();

	query.timeout_ms = uwc_servers_probe_ms(servers);

	int error = uwc_http_get(&servers->http, &query);

	if (!error)
		note_replies(servers, &query, start_ms, log);
	return error;
}

#define REQUEST_PATH_SIZE (sizeof("buildid/") + UWC_REMOTE_NAME_SIZE)

static const char *request_path(const struct uwc_remote_file *file, char path[REQUEST_PATH_SIZE])
{
	char name[UWC_REMOTE_NAME_SIZE];

	snprintf(path, REQUEST_PATH_SIZE, "buildid/%s", uwc_remote_name(file, '/', name));
	return path;
}

int uwc_look_with_curl(struct uwc_servers *servers, const struct uwc_servers_request *request)
{
	char path[REQUEST_PATH_SIZE];
	struct uwc_http_query query = query_for(servers, uwc_servers_up(servers), UWC_HTTP_LOOK,
						request_path(&request->file, path));
	int64_t start_ms = uwc_now_ms();
	int error = uwc_http_get(&servers->http, &query);

	if (error)
		return error;
	note_replies(servers, &query, start_ms, request->log);
	for (size_t i = 0; i < query.count; i++)
		if (query.requests[i].reply == UWC_REPLY_OK)
			return 0;
	return UNWCORE_E_IO;
}

/* What the servers have said so far. */
struct fetch_replies {
	uint64_t answered; /* those that are not to be asked again */
	uint64_t missed;
};

static int fail_to_save(struct uwc_servers *servers, int cause,
			const struct unwcore_store_options *log)
{
	const char *dir = servers->downloads.dir;

	if (!atomic_exchange(&servers->has_warned_of_disk, true))
		uwc_log(log, UNWCORE_LOG_WARNING, "cannot keep a download in %s: %s",
			dir ? dir : "memory", strerror(cause));
	return uwc_is_exhaustion(cause) ? UNWCORE_E_NO_MEMORY : UNWCORE_E_IO;
}

/* Returns 0 if a server has sent the right file. A wrong one becomes that server's error. */
static int check_download(struct uwc_http_query *query)
{
	for (size_t i = 0; i < query->count; i++) {
		struct uwc_http_request *request = &query->requests[i];

		if (request->reply != UWC_REPLY_OK)
			continue;

		int error = uwc_check_copy(query->download->file, query->download->fd);

		if (!error || error == UNWCORE_E_NO_MEMORY)
			return error;
		request->reply = UWC_REPLY_ERROR;
		request->problem = error == UNWCORE_E_MISMATCH ? "it sent a file of another build"
							       : "it sent no whole ELF file";
	}
	return UNWCORE_E_NOT_FOUND;
}

/* UNWCORE_E_NOT_FOUND means that these servers gave no file, for whatever reason. */
static int download_from(struct uwc_servers *servers, uint64_t set,
			 const struct uwc_servers_request *request, struct fetch_replies *replies,
			 struct uwc_local_copy *copy)
{
	char path[REQUEST_PATH_SIZE];
	struct uwc_http_query query =
		query_for(servers, set, UWC_HTTP_DOWNLOAD, request_path(&request->file, path));
	int64_t start_ms = uwc_now_ms();
	struct uwc_download download;

	uwc_download_begin(&download, &servers->downloads, &request->file);
	query.max_bytes = UWC_MIN(query.max_bytes, uwc_downloads_limit(&servers->downloads));
	query.download = &download;

	int error = uwc_http_get(&servers->http, &query);

	if (!error && !download.cause) {
		error = check_download(&query);
		note_replies(servers, &query, start_ms, request->log);
		if (!error && uwc_download_keep(&download, copy))
			servers->has_warned_of_disk = false;
	}
	if (download.cause && error != UNWCORE_E_NO_MEMORY)
		error = fail_to_save(servers, download.cause, request->log);
	uwc_download_end(&download);
	for (size_t i = 0; i < query.count; i++) {
		replies->answered |=
			query.requests[i].reply != UWC_REPLY_NONE ? uwc_server_bit(i) : 0;
		replies->missed |=
			query.requests[i].reply == UWC_REPLY_MISS ? uwc_server_bit(i) : 0;
	}
	return error;
}

/* If the file from the quickest server is of no use, those that were dropped are asked again. */
static int download_from_those_up(struct uwc_servers *servers,
				  const struct uwc_servers_request *request,
				  struct fetch_replies *replies, struct uwc_local_copy *copy)
{
	int error = UNWCORE_E_NOT_FOUND;
	uint64_t set;

	while (error == UNWCORE_E_NOT_FOUND && (set = uwc_servers_up(servers) & ~replies->answered))
		error = download_from(servers, set, request, replies, copy);
	return error;
}

/* The suspects come last, so that they do not delay a file that another server has. */
int uwc_ask_with_curl(struct uwc_servers *servers, const struct uwc_servers_request *request,
		      struct uwc_local_copy *copy)
{
	struct fetch_replies replies = { 0 };
	int error = download_from_those_up(servers, request, &replies, copy);

	if (error != UNWCORE_E_NOT_FOUND)
		return error;
	error = uwc_probe_suspects(servers, ~replies.answered, request->log);
	if (!error)
		error = download_from_those_up(servers, request, &replies, copy);
	return error == UNWCORE_E_NOT_FOUND && replies.missed != uwc_all_servers(servers)
		       ? UNWCORE_E_IO
		       : error;
}
