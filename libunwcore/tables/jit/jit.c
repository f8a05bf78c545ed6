/* SPDX-License-Identifier: MIT */
/* A JIT module's jitdump and perf map, read on first use and again as they grow. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "find/find.h"
#include "tables/jit/table.h"

struct source {
	struct uwc_jit_table table;
	int64_t size_read;
	bool warned;
};

struct jit {
	struct source dump;
	struct source map;
};

struct answer {
	const struct uwc_jit_table *table;
	struct uwc_jit_match match;
};

static void destroy(void *data)
{
	struct jit *jit = data;

	uwc_jit_table_clear(&jit->dump.table);
	uwc_jit_table_clear(&jit->map.table);
	free(jit);
}

static int catch_up(unwcore_store *store, struct source *source, const char *path,
		    int (*read_file)(struct uwc_jit_table *table, int fd))
{
	int fd = path && *path ? uwc_find_recorded(uwc_store_finder(store), path) : -1;
	struct stat status;
	int error = 0;

	if (fd < 0)
		return 0;
	if (fstat(fd, &status) == 0 && status.st_size > source->size_read) {
		source->size_read = status.st_size;
		error = read_file(&source->table, fd);
		if (uwc_jit_table_index(&source->table) != 0)
			error = UNWCORE_E_NO_MEMORY;
	}
	close(fd);
	if (error == UNWCORE_E_NO_MEMORY) {
		uwc_jit_table_clear(&source->table);
		source->size_read = 0;
		return error;
	}
	if (error && !source->warned) {
		uwc_log(store, UNWCORE_LOG_WARNING, "%s: %s; it names %zu pieces of code", path,
			unwcore_strerror(error), source->table.count);
		source->warned = true;
	}
	return 0;
}

/* The jitdump goes first, since it knows times. */
static int look_up(struct uwc_binary *binary, uint64_t addr, uint64_t time, struct answer *answer)
{
	const struct uwc_identity *identity = uwc_module_identity(binary->module);
	const char *paths[] = { identity->id.jitdump_path, identity->id.path };
	struct uwc_part *part = &binary->parts[UWC_PART_JIT];
	int error = 0;

	*answer = (struct answer){ .match.last_time = UINT64_MAX };
	if (!part->data)
		part->data = calloc(1, sizeof(struct jit));
	if (!part->data)
		return UNWCORE_E_NO_MEMORY;
	part->destroy = destroy;

	struct jit *jit = part->data;
	struct source *sources[] = { &jit->dump, &jit->map };

	for (size_t i = 0; i < UWC_COUNT(sources) && !error && !answer->match.piece; i++) {
		answer->table = &sources[i]->table;
		answer->match = uwc_jit_table_match(answer->table, addr, time);
		if (answer->match.piece)
			break;
		error = catch_up(identity->store, sources[i], paths[i],
				 sources[i] == &jit->dump ? uwc_read_jitdump : uwc_read_perf_map);
		answer->match = uwc_jit_table_match(answer->table, addr, time);
	}
	part->bytes = sizeof(*jit) + uwc_jit_table_bytes(&jit->dump.table) +
		      uwc_jit_table_bytes(&jit->map.table);
	return error;
}

bool uwc_jit_function(struct uwc_binary *binary, uint64_t addr, uint64_t time,
		      struct uwc_jit_function *function)
{
	struct answer answer;

	if (look_up(binary, addr, time, &answer) != 0 || !answer.match.piece)
		return false;

	const struct uwc_jit_piece *piece = answer.match.piece;
	const struct uwc_jit_body *body = piece->body;
	size_t count = uwc_count_up_to(body->lines, body->line_count, sizeof(body->lines[0]),
				       addr - piece->range.start);

	*function = (struct uwc_jit_function){
		.range = piece->range,
		.first_time = answer.match.first_time,
		.last_time = answer.match.last_time,
		.name = body->name,
		.file = count ? body->lines[count - 1].file : NULL,
		.line = count ? body->lines[count - 1].line : 0,
	};
	return true;
}

int uwc_jit_rule(struct uwc_binary *binary, uint64_t addr, uint64_t time, struct uwc_row *row,
		 bool *timeless)
{
	struct answer answer;
	int result = look_up(binary, addr, time, &answer);
	const struct uwc_jit_piece *piece = answer.match.piece;

	*timeless = answer.match.first_time == 0 && answer.match.last_time == UINT64_MAX;
	/* A name is worth a guess; a rule is not. */
	if (!result && piece && answer.match.certain && piece->body->eh_frame_size)
		result = uwc_jit_piece_rule(answer.table, piece, addr, row);
	row->function = piece ? piece->range : (struct uwc_range){ 0 };
	return result;
}
