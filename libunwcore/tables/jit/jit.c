/* SPDX-License-Identifier: MIT */
/* A JIT module's jitdump and perf map, read on first use and again as they grow. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/log.h"
#include "tables/jit/loads.h"

struct source {
	struct uwc_jit_file table;
	int64_t size_read;
	bool warned;
};

struct jit {
	struct source dump;
	struct source map;
};

struct answer {
	const struct uwc_jit_file *table;
	struct uwc_jit_match match;
};

static void clear(void *data)
{
	struct jit *jit = data;

	uwc_jit_file_clear(&jit->dump.table);
	uwc_jit_file_clear(&jit->map.table);
}

/* Reads what the file has gained since it was last read. */
static void catch_up(struct uwc_binary *binary, struct source *source, const char *path,
		     int (*read_file)(struct uwc_jit_file *table, int fd))
{
	int fd = path && *path ? uwc_find_recorded(binary->finder, path) : UNWCORE_E_NOT_FOUND;
	size_t bytes_before = uwc_jit_table_bytes(&source->table);
	struct stat status;
	int error = 0;

	if (!uwc_allocated(&binary->account, fd != UNWCORE_E_NO_MEMORY) || fd < 0)
		return;
	if (fstat(fd, &status) == 0 && status.st_size > source->size_read) {
		source->size_read = status.st_size;
		error = read_file(&source->table, fd);
		if (uwc_jit_file_index(&source->table) != 0)
			error = UNWCORE_E_NO_MEMORY;
	}
	close(fd);
	uwc_charge(&binary->account, bytes_before, uwc_jit_table_bytes(&source->table));
	if (uwc_allocated(&binary->account, error != UNWCORE_E_NO_MEMORY) && error &&
	    !source->warned) {
		uwc_log(binary->finder->options, UNWCORE_LOG_WARNING,
			"%s: %s; it names %zu pieces of code", path, unwcore_strerror(error),
			source->table.count);
		source->warned = true;
	}
}

/* The jitdump goes first, since it knows times. */
static struct answer look_up(struct uwc_binary *binary, uint64_t addr, uint64_t time)
{
	struct jit *jit = uwc_binary_part(binary, UWC_PART_JIT, sizeof(*jit), clear);
	struct answer answer = { .match.last_time = UINT64_MAX };

	if (!jit)
		return answer;

	const char *paths[] = { binary->id->jitdump_path, binary->id->path };
	struct source *sources[] = { &jit->dump, &jit->map };

	for (size_t i = 0; i < UWC_COUNT(sources) && !answer.match.load; i++) {
		answer.table = &sources[i]->table;
		answer.match = uwc_jit_file_match(answer.table, addr, time);
		if (answer.match.load)
			break;
		catch_up(binary, sources[i], paths[i],
			 sources[i] == &jit->dump ? uwc_read_jitdump : uwc_read_perf_map);
		answer.match = uwc_jit_file_match(answer.table, addr, time);
	}
	return answer;
}

bool uwc_jit_function(struct uwc_binary *binary, uint64_t addr, uint64_t time,
		      struct uwc_jit_function *function)
{
	struct answer answer = look_up(binary, addr, time);

	if (!answer.match.load)
		return false;

	const struct uwc_jit_load *load = answer.match.load;
	const struct uwc_jit_code *body = load->body;
	size_t count = uwc_count_up_to(body->lines, body->line_count, sizeof(body->lines[0]),
				       addr - load->range.start);

	*function = (struct uwc_jit_function){
		.range = load->range,
		.first_time = answer.match.first_time,
		.last_time = answer.match.last_time,
		.name = body->name,
		.file = count ? body->lines[count - 1].file : NULL,
		.line = count ? body->lines[count - 1].line : 0,
	};
	return true;
}

bool uwc_jit_rule(struct uwc_binary *binary, uint64_t addr, uint64_t time, struct uwc_row *row,
		  bool *timeless)
{
	struct answer answer = look_up(binary, addr, time);
	const struct uwc_jit_load *load = answer.match.load;

	*timeless = answer.match.first_time == 0 && answer.match.last_time == UINT64_MAX;
	row->function = load ? load->range : (struct uwc_range){ 0 };
	/* Where several pieces may have been meant, a wrong rule would give a false frame. */
	return load && answer.match.certain && load->body->eh_frame_size &&
	       uwc_jit_load_rule(&binary->account, answer.table, load, addr, row);
}
