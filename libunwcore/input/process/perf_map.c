/* SPDX-License-Identifier: MIT */
/*
 * Which perf map is a process's. A runtime names it after the pid that it knows, which in a pid
 * namespace is not the one that perf records. While the process runs, /proc has the inner pid.
 * Afterwards nothing has, unless the recorder has saved the map; so another is taken only if all
 * the evidence points to it.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/path.h"
#include "find/jit.h"
#include "find/saved.h"
#include "input/process/evidence.h"
#include "input/process/jit.h"
#include "store/jit.h"
#include "store/store.h"

#define DATE_SLACK UWC_SECOND
#define MAX_WRITING_DELAY (60 * UWC_SECOND) /* after the recording's end */
/* Candidates have to be read. Beyond these limits there is no search. */
#define MAX_CANDIDATES 64
#define MAX_CANDIDATE_BYTES (UINT64_C(512) << 20)
#define MAX_FRUITLESS_SEARCHES 256

struct candidate {
	struct uwc_string *path;
	bool is_of_its_time; /* it was written while the process ran, as far as dates can tell */
};

struct map_search {
	struct uwc_tasks *tasks;
	const struct uwc_process *process;
	int64_t start_date; /* of the process's JIT code, or 0 if the dates here mean nothing */
	struct candidate candidates[MAX_CANDIDATES];
	size_t count;
	uint64_t bytes;
	int error;
};

static struct uwc_string *intern(struct uwc_tasks *tasks, const char *path)
{
	return uwc_dsos_intern(&tasks->context.dsos, path, strlen(path));
}

/* Returns 1 and sets *inode if the map is there; 0 if it is not; or an error. */
static int find_map(struct uwc_tasks *tasks, int32_t pid, int32_t live_pid, uint64_t *inode)
{
	char path[sizeof(UWC_PERF_MAP_FORMAT) + 16];
	struct unwcore_module_id id = { .path = path };
	struct stat status = { 0 };
	int cause;

	snprintf(path, sizeof(path), UWC_PERF_MAP_FORMAT, (int)pid);

	int fd =
		uwc_find_jit_file(&tasks->context.dsos.store->finder, &id, false, live_pid, &cause);

	if (fd >= 0) {
		fstat(fd, &status);
		close(fd);
	}
	*inode = status.st_ino;
	return fd == UNWCORE_E_NO_MEMORY ? fd : fd >= 0 || cause != ENOENT;
}

/* Returns 1 if the recorder has saved anything of the process, 0 if not, or an error. */
static int take_saved_files(struct uwc_tasks *tasks, const struct uwc_process *process)
{
	const struct uwc_dsos *dsos = &tasks->context.dsos;
	struct uwc_jit_dso *own = process->maps.jit.own;
	char path[PATH_MAX];
	int found = uwc_find_saved_process(&dsos->store->finder, dsos->provenance.clock_date,
					   process->pid, own->start_time, path);

	if (found > 0)
		own->files_time = strtoull(uwc_base_name(path), NULL, 10);
	return found > 0 && !(own->saved = intern(tasks, path)) ? UNWCORE_E_NO_MEMORY : found;
}

static void ask_recorder(const struct uwc_finder *finder, const struct uwc_process *process)
{
	struct uwc_jit_dso *own = process->maps.jit.own;

	if (own->was_running || !process->maps.jit.origin.parent)
		return;

	int fd = finder->open_live_jit_file(process->pid, false);

	own->lacks_map = fd < 0;
	if (fd >= 0)
		close(fd);
}

static int ask_running_process(struct uwc_tasks *tasks, struct uwc_process *process, bool has_usual)
{
	struct uwc_jit_dso *own = process->maps.jit.own;
	int32_t inner = uwc_process_inner_pid(process->pid);
	int32_t live_pid = uwc_process_has_other_root(process->pid) ? process->pid : 0;
	char path[sizeof(UWC_PERF_MAP_FORMAT) + 16];
	uint64_t inode;

	if (!inner)
		inner = process->pid;

	int has_inner = find_map(tasks, inner, live_pid, &inode);
	int is_saved = has_inner ? 0 : take_saved_files(tasks, process);

	if (has_inner < 0 || is_saved < 0)
		return UNWCORE_E_NO_MEMORY;
	/* The user may have brought it out under the recorded pid. */
	if (!has_inner && has_usual && !own->jitdump && inner != process->pid)
		return 0;
	own->lacks_map = !has_inner && !is_saved && !tasks->context.is_pipe &&
			 process->maps.jit.origin.parent;
	own->live_pid = live_pid;
	own->map_inode = live_pid ? inode : 0;
	if (live_pid && !is_saved)
		own->files_time = own->start_time;
	snprintf(path, sizeof(path), UWC_PERF_MAP_FORMAT, (int)inner);
	if (inner != process->pid && !(own->map_path = intern(tasks, path)))
		return UNWCORE_E_NO_MEMORY;
	return 0;
}

/* A namespace counts from 1, so a number near the recorded one is a neighbour's. */
static bool may_be_inner_pid(const struct map_search *search, int32_t pid)
{
	const struct uwc_thread *holder = uwc_tasks_find(search->tasks, pid);

	return pid <= search->process->pid / 2 &&
	       !(holder && holder->process->maps.layers[UWC_LAYER_JIT]);
}

static bool add_candidate(const struct uwc_listed_map *map, void *context)
{
	struct map_search *search = context;
	int64_t end = search->tasks->context.dsos.provenance.recording_end;
	bool is_of_its_time =
		search->start_date && map->modified >= search->start_date - DATE_SLACK &&
		(map->is_beside_recording || !end || map->modified - MAX_WRITING_DELAY <= end);

	if (!may_be_inner_pid(search, map->pid) || !(is_of_its_time || map->is_beside_recording))
		return true;
	search->bytes += map->size;
	if (search->count == MAX_CANDIDATES || search->bytes > MAX_CANDIDATE_BYTES)
		return false;

	struct uwc_string *path = intern(search->tasks, map->path);

	search->candidates[search->count++] = (struct candidate){ path, is_of_its_time };
	search->error = path ? 0 : UNWCORE_E_NO_MEMORY;
	return path;
}

/* A fixed address, or one chosen with randomisation off, is the same in other processes. */
static bool looks_random(uint64_t addr)
{
	const uint64_t gibibytes_of_user_space = (1 << 17) - 1;

	return addr > UINT32_MAX && addr % (1 << 28) &&
	       (addr >> 30 & gibibytes_of_user_space) != gibibytes_of_user_space;
}

/* A mapping of the process's JIT code in which the map lists some, or NULL. */
static const struct uwc_range_entry *find_listed_mapping(struct map_search *search,
							 const struct candidate *candidate,
							 const uwc_range_list *mappings)
{
	const struct uwc_maps_context *context = &search->tasks->context;
	struct unwcore_module_id id = { .size = sizeof(id),
					.kind = UNWCORE_MODULE_JIT,
					.path = candidate->path->text,
					.recording_end = context->dsos.provenance.recording_end };
	struct uwc_account account = { 0 };
	unwcore_module *module;

	search->error = unwcore_store_get_module(context->dsos.store, &id, &module);
	for (size_t i = 0; !search->error && i < mappings->count; i++) {
		const struct uwc_range_entry *mapping = &mappings->items[i];

		if (uwc_module_jit_has_code(&account, module,
					    (struct uwc_range){ mapping->start, mapping->end }))
			return mapping;
		search->error = account.out_of_memory ? UNWCORE_E_NO_MEMORY : 0;
	}
	return NULL;
}

static void choose(struct map_search *search, const uwc_range_list *mappings)
{
	struct uwc_maps_context *context = &search->tasks->context;
	const struct unwcore_store_options *options = uwc_store_options(context->dsos.store);
	struct uwc_jit_dso *own = search->process->maps.jit.own;
	int pid = search->process->pid;
	struct uwc_string *first = NULL;
	size_t fitting = 0;
	bool is_sure = false;

	for (size_t i = 0; i < search->count && !search->error; i++) {
		const struct candidate *candidate = &search->candidates[i];
		const struct uwc_range_entry *mapping =
			find_listed_mapping(search, candidate, mappings);

		if (!mapping)
			continue;
		/* A copy beside the recording, which is listed last, is no second map. */
		fitting += !first || strcmp(uwc_base_name(first->text),
					    uwc_base_name(candidate->path->text)) != 0;
		if (!first || strcmp(candidate->path->text, first->text) < 0)
			first = candidate->path;
		is_sure |= candidate->is_of_its_time && looks_random(mapping->start);
	}
	own->knows_map = fitting;
	if (fitting == 1 && is_sure) {
		own->map_path = first;
		uwc_log(options, UNWCORE_LOG_WARNING,
			"%s: taken for the map of process %d in a pid namespace, since no other "
			"lists code in its memory",
			first->text, pid);
	} else if (fitting) {
		uwc_log(options, UNWCORE_LOG_WARNING,
			"%s: it%s may be the map of process %d in a pid namespace; if so, rename it "
			"to perf-%d.map",
			first->text, fitting > 1 ? ", or another," : "", pid, pid);
	}
}

static int search_by_contents(struct uwc_tasks *tasks, const struct uwc_process *process)
{
	struct uwc_maps_context *context = &tasks->context;
	struct uwc_provenance at_start = context->dsos.provenance;
	struct map_search search = { .tasks = tasks, .process = process };
	uwc_range_list *mappings = &context->parts[UWC_LAYER_JIT];

	if (process->maps.jit.own->start_time)
		at_start.sample_time = process->maps.jit.own->start_time;
	search.start_date = at_start.other_host ? 0 : uwc_sample_date(&at_start);
	mappings->count = 0;
	if (!uwc_ranges_list(process->maps.layers[UWC_LAYER_JIT], 0, UINT64_MAX, mappings))
		return UNWCORE_E_NO_MEMORY;

	int listed = uwc_list_perf_maps(&context->dsos.store->finder, add_candidate, &search);

	if (listed < 0)
		return listed;
	if (listed)
		choose(&search, mappings);
	context->fruitless_map_searches += !process->maps.jit.own->knows_map;
	return search.error;
}

static int seek_on_machine(struct uwc_tasks *tasks, struct uwc_process *process)
{
	const struct uwc_process_jit *jit = &process->maps.jit;
	const struct uwc_finder *finder = &tasks->context.dsos.store->finder;
	uint64_t inode;
	int has_usual = find_map(tasks, process->pid, 0, &inode);

	if (has_usual < 0)
		return has_usual;
	jit->own->knows_map = true;
	jit->own->was_running = uwc_process_is_running(tasks, process);
	if (finder->open_live_jit_file) {
		ask_recorder(finder, process);
		return 0;
	}
	if (jit->own->was_running)
		return ask_running_process(tasks, process, has_usual);

	int is_saved = take_saved_files(tasks, process);

	if (is_saved)
		return UWC_MIN(is_saved, 0);
	jit->own->lacks_map = !has_usual && jit->origin.parent;
	/* A child has the addresses of its parent and its siblings, so they are no evidence. */
	if (has_usual || jit->own->jitdump || jit->origin.parent ||
	    tasks->context.fruitless_map_searches >= MAX_FRUITLESS_SEARCHES)
		return 0;
	jit->own->knows_map = false;
	return search_by_contents(tasks, process);
}

/* The bits of a pack's answer. */
enum map_choice {
	KNOWS_MAP = 1 << 0,
	LACKS_MAP = 1 << 1
};

static int adopt_choice(struct uwc_tasks *tasks, struct uwc_jit_dso *own,
			const struct uwc_answer *choice)
{
	own->knows_map = choice->number & KNOWS_MAP;
	own->lacks_map = choice->number & LACKS_MAP;
	if (*choice->text && !(own->map_path = intern(tasks, choice->text)))
		return UNWCORE_E_NO_MEMORY;
	return 0;
}

int uwc_seek_perf_map(struct uwc_tasks *tasks, struct uwc_process *process)
{
	const struct uwc_finder *finder = &tasks->context.dsos.store->finder;
	struct uwc_jit_dso *own = process->maps.jit.own;
	struct uwc_host_question question = {
		.topic = UWC_TOPIC_MAP_CHOICE,
		.numbers = { (uint32_t)process->pid, own->start_time, own->searched_count },
	};
	const struct uwc_answer *packed = uwc_recall(finder, question);
	int error = packed ? adopt_choice(tasks, own, packed) : seek_on_machine(tasks, process);
	struct uwc_finding choice = {
		.number = (own->knows_map ? KNOWS_MAP : 0) | (own->lacks_map ? LACKS_MAP : 0),
		.text = own->map_path ? own->map_path->text : NULL,
	};

	if (error)
		return error;
	uwc_tell(finder, question, choice);
	question.topic = UWC_TOPIC_JIT_FILES_TIME;
	own->files_time = uwc_recall_or(finder, question, (int64_t)own->files_time);
	return 0;
}
