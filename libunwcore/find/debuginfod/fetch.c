/* SPDX-License-Identifier: MIT */
/* Fetches each file once, however many threads want it, and remembers which were missing. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/condition.h"
#include "base/interrupt.h"
#include "find/debuginfod.h"
#include "find/debuginfod/ask.h"
#include "find/debuginfod/misses.h"

/* Beside 0 and the errors, the result of a step that leaves the question open. */
#define UNDECIDED 1

/* A fetch that one thread runs, and that others may wait for. The last of them frees it. */
struct running_fetch {
	struct running_fetch *next;
	struct uwc_remote_file file;
	unsigned users;
	bool is_outdated; /* a retry was asked for after it began */
	bool has_ended;
	int result;		    /* for those that wait, who start over if it is UNDECIDED */
	struct uwc_local_copy copy; /* theirs too, after a result of 0 */
};

struct uwc_debuginfod {
	struct uwc_servers servers;
	/* Guards the rest. It is never held while a file or a server is read. */
	pthread_mutex_t lock;
	pthread_cond_t fetch_ended;
	struct running_fetch *running; /* at most one for each thread */
	struct uwc_misses misses;
	struct unwcore_store_counters counters;
};

struct uwc_debuginfod *uwc_debuginfod_new(const struct unwcore_store_options *options)
{
	struct uwc_debuginfod *debuginfod = calloc(1, sizeof(*debuginfod));

	if (!debuginfod)
		return NULL;
	pthread_mutex_init(&debuginfod->lock, NULL);
	uwc_condition_init(&debuginfod->fetch_ended);
	if (uwc_servers_init(&debuginfod->servers, options))
		return debuginfod;
	uwc_debuginfod_free(debuginfod);
	return NULL;
}

void uwc_debuginfod_free(struct uwc_debuginfod *debuginfod)
{
	if (!debuginfod)
		return;
	uwc_servers_clear(&debuginfod->servers);
	uwc_misses_clear(&debuginfod->misses);
	pthread_cond_destroy(&debuginfod->fetch_ended);
	pthread_mutex_destroy(&debuginfod->lock);
	free(debuginfod);
}

bool uwc_debuginfod_has_servers(const struct uwc_debuginfod *debuginfod)
{
	return debuginfod->servers.settings.server_count > 0;
}

static bool duplicate(const struct uwc_local_copy *copy, struct uwc_local_copy *second)
{
	char *path = copy->path ? strdup(copy->path) : NULL;
	int fd = path || !copy->path ? fcntl(copy->fd, F_DUPFD_CLOEXEC, 0) : -1;

	if (fd < 0)
		free(path);
	else
		*second = (struct uwc_local_copy){ .fd = fd, .path = path };
	return fd >= 0;
}

/* ---- With the lock held. Those that wait or ask release it meanwhile. ---- */

static struct running_fetch **link_to(struct uwc_debuginfod *debuginfod,
				      const struct uwc_remote_file *file)
{
	struct running_fetch **link = &debuginfod->running;

	while (*link && memcmp(&(*link)->file, file, sizeof(*file)) != 0)
		link = &(*link)->next;
	return link;
}

static void remember_miss(struct uwc_debuginfod *debuginfod, const struct uwc_remote_file *file,
			  int error)
{
	int64_t now = uwc_now_ms(), expiry_ms = debuginfod->servers.settings.miss_expiry_ms;

	expiry_ms = UWC_MIN(expiry_ms,
			    error == UNWCORE_E_IO ? UWC_MAX_FAILURE_EXPIRY_MS : INT64_MAX - now);
	uwc_misses_put(&debuginfod->misses,
		       &(struct uwc_remote_miss){ now + expiry_ms, error, *file });
}

static void leave(struct running_fetch *fetch)
{
	if (--fetch->users)
		return;
	if (!fetch->result) {
		close(fetch->copy.fd);
		free(fetch->copy.path);
	}
	free(fetch);
}

static void wait_briefly(struct uwc_debuginfod *debuginfod)
{
	struct timespec until = uwc_next_poll(CLOCK_MONOTONIC);

	if (uwc_current_job())
		pthread_cond_timedwait(&debuginfod->fetch_ended, &debuginfod->lock, &until);
	else
		pthread_cond_wait(&debuginfod->fetch_ended, &debuginfod->lock);
}

static int wait_for(struct uwc_debuginfod *debuginfod, const struct running_fetch *fetch,
		    struct uwc_local_copy *copy)
{
	int64_t start_ms = uwc_now_ms();

	debuginfod->counters.waits++;
	while (!fetch->has_ended && !uwc_must_stop())
		wait_briefly(debuginfod);
	debuginfod->counters.wait_ms += uwc_now_ms() - start_ms;
	if (!fetch->has_ended || (!fetch->result && !duplicate(&fetch->copy, copy)))
		return UNWCORE_E_NO_MEMORY;
	return fetch->result;
}

static int ask_servers(struct uwc_debuginfod *debuginfod, const struct uwc_servers_request *request,
		       struct uwc_local_copy *copy)
{
	struct unwcore_store_counters *counters = &debuginfod->counters;
	int64_t start_ms = uwc_now_ms();
	struct stat status = { 0 };

	counters->fetches++;
	counters->waits++;
	counters->running_fetches++;
	pthread_mutex_unlock(&debuginfod->lock);

	int result = uwc_servers_ask(&debuginfod->servers, request, copy);

	if (!result)
		fstat(copy->fd, &status);
	pthread_mutex_lock(&debuginfod->lock);
	counters->running_fetches--;
	counters->fetch_misses += result == UNWCORE_E_NOT_FOUND;
	counters->fetch_failures += result == UNWCORE_E_IO;
	counters->fetched_bytes += status.st_size;
	counters->wait_ms += uwc_now_ms() - start_ms;
	return result;
}

static void end_fetch(struct uwc_debuginfod *debuginfod, struct running_fetch *fetch, int result,
		      const struct uwc_local_copy *copy)
{
	*link_to(debuginfod, &fetch->file) = fetch->next;
	fetch->has_ended = true;
	if (!result) {
		if (fetch->users > 1 && duplicate(copy, &fetch->copy))
			fetch->result = 0;
	} else if (result != UNWCORE_E_NO_MEMORY && !fetch->is_outdated) {
		fetch->result = result;
		remember_miss(debuginfod, &fetch->file, result);
	}
	pthread_cond_broadcast(&debuginfod->fetch_ended);
}

/* The cache is read again, since another fetch of the file may have ended just before this one. */
static int run_fetch(struct uwc_debuginfod *debuginfod, struct running_fetch *fetch,
		     const struct uwc_servers_request *request, struct uwc_local_copy *copy)
{
	pthread_mutex_unlock(&debuginfod->lock);

	int result = uwc_servers_open_cached(&debuginfod->servers, &request->file, copy);

	pthread_mutex_lock(&debuginfod->lock);
	if (result == UNWCORE_E_NOT_FOUND)
		result = ask_servers(debuginfod, request, copy);
	end_fetch(debuginfod, fetch, result, copy);
	return result;
}

static int join_or_run(struct uwc_debuginfod *debuginfod, const struct uwc_servers_request *request,
		       struct uwc_local_copy *copy)
{
	struct running_fetch **link = link_to(debuginfod, &request->file), *fetch = *link;
	int result;

	if (fetch) {
		fetch->users++;
		result = wait_for(debuginfod, fetch, copy);
	} else if ((fetch = *link = malloc(sizeof(*fetch)))) {
		*fetch = (struct running_fetch){ .file = request->file,
						 .users = 1,
						 .result = UNDECIDED };
		result = run_fetch(debuginfod, fetch, request, copy);
	} else {
		return UNWCORE_E_NO_MEMORY;
	}
	leave(fetch);
	return result;
}

static int fetch_uncached(struct uwc_debuginfod *debuginfod, struct uwc_servers_request *request,
			  bool client_has_miss, struct uwc_local_copy *copy)
{
	const struct uwc_remote_miss *miss = uwc_misses_find(&debuginfod->misses, &request->file);

	if (miss && uwc_now_ms() < miss->expires_ms)
		return miss->error;
	/* Another program's miss is believed once, and then expires as our own do. */
	if (!miss && client_has_miss) {
		remember_miss(debuginfod, &request->file, UNWCORE_E_NOT_FOUND);
		return UNWCORE_E_NOT_FOUND;
	}
	if (uwc_must_stop())
		return UNWCORE_E_NO_MEMORY;
	if (!uwc_may_wait())
		return uwc_interrupt(UNWCORE_E_PENDING);
	request->is_retry = miss != NULL;
	return join_or_run(debuginfod, request, copy);
}

/* ---- The calls that take the lock ---- */

int uwc_debuginfod_fetch(struct uwc_debuginfod *debuginfod, const struct unwcore_store_options *log,
			 uint32_t role, const uint8_t *id, size_t id_size, char **path)
{
	struct uwc_servers_request request = { uwc_remote_file_of(role, id, id_size), log, false };
	struct uwc_local_copy copy = { .fd = -1 };
	int result = uwc_debuginfod_has_servers(debuginfod) ? UNDECIDED : UNWCORE_E_NOT_FOUND;

	while (result == UNDECIDED) {
		result = uwc_servers_open_cached(&debuginfod->servers, &request.file, &copy);
		if (result != UNWCORE_E_NOT_FOUND)
			break;

		bool client_has_miss =
			uwc_servers_have_cached_miss(&debuginfod->servers, &request.file);

		pthread_mutex_lock(&debuginfod->lock);
		result = fetch_uncached(debuginfod, &request, client_has_miss, &copy);
		pthread_mutex_unlock(&debuginfod->lock);
	}
	if (result)
		return result;
	*path = copy.path;
	return copy.fd;
}

void uwc_debuginfod_forget(struct uwc_debuginfod *debuginfod, const uint8_t *id, size_t id_size)
{
	static const uint32_t roles[] = { UNWCORE_ROLE_BINARY, UNWCORE_ROLE_DEBUG };

	if (!uwc_debuginfod_has_servers(debuginfod) || !id_size)
		return;
	uwc_servers_end_back_off(&debuginfod->servers);
	pthread_mutex_lock(&debuginfod->lock);
	for (size_t i = 0; i < UWC_COUNT(roles); i++) {
		/* An expired entry, unlike none, overrides a miss in libdebuginfod's cache. */
		struct uwc_remote_miss expired = { 0, UNWCORE_E_NOT_FOUND,
						   uwc_remote_file_of(roles[i], id, id_size) };
		struct running_fetch *fetch = *link_to(debuginfod, &expired.file);

		uwc_misses_put(&debuginfod->misses, &expired);
		if (fetch)
			fetch->is_outdated = true;
	}
	pthread_mutex_unlock(&debuginfod->lock);
}

void uwc_debuginfod_count(struct uwc_debuginfod *debuginfod,
			  struct unwcore_store_counters *counters)
{
	const struct unwcore_store_counters *own = &debuginfod->counters;

	pthread_mutex_lock(&debuginfod->lock);
	counters->fetches += own->fetches;
	counters->fetch_misses += own->fetch_misses;
	counters->fetch_failures += own->fetch_failures;
	counters->fetched_bytes += own->fetched_bytes;
	counters->running_fetches += own->running_fetches;
	counters->waits += own->waits;
	counters->wait_ms += own->wait_ms;
	pthread_mutex_unlock(&debuginfod->lock);
}
