/* SPDX-License-Identifier: MIT */
/* A JIT module's jitdump and perf map, read on first use and again as they grow. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "tables/jit/loads.h"

struct jit {
	struct uwc_jit_file dump;
	struct uwc_jit_file map;
};

static void clear(void *data)
{
	struct jit *jit = data;

	uwc_jit_file_clear(&jit->dump);
	uwc_jit_file_clear(&jit->map);
}

/* Reads what the file has gained since it was last read. */
static void catch_up(struct uwc_binary *binary, struct uwc_jit_file *table, const char *path,
		     int (*read_file)(struct uwc_jit_file *table, int fd))
{
	int fd = path && *path ? uwc_find_recorded(binary->finder, path) : UNWCORE_E_NOT_FOUND;
	struct stat status;
	int error = 0;

	if (!uwc_allocated(&binary->account, fd != UNWCORE_E_NO_MEMORY) || fd < 0)
		return;
	table->arena.account = table->bodies.account = &binary->account;
	if (fstat(fd, &status) == 0 && (uint64_t)status.st_size > table->size) {
		table->size = status.st_size;
		error = read_file(table, fd);
		if (uwc_jit_file_index(table) != 0)
			error = UNWCORE_E_NO_MEMORY;
	}
	close(fd);
	if (uwc_allocated(&binary->account, error != UNWCORE_E_NO_MEMORY) && error &&
	    !table->has_warned) {
		uwc_log(binary->finder->options, UNWCORE_LOG_WARNING,
			"%s: %s; it names %zu pieces of code", path, unwcore_strerror(error),
			table->loads.count);
		table->has_warned = true;
	}
}

/* The jitdump goes first, since it knows times. */
static struct uwc_jit_match look_up(struct uwc_binary *binary, uint64_t addr, uint64_t time)
{
	struct jit *jit = uwc_binary_part(binary, UWC_PART_JIT, sizeof(*jit), clear);
	struct uwc_jit_match match = { .last_time = UINT64_MAX };

	for (int is_map = 0; jit && is_map <= 1 && !match.load; is_map++) {
		struct uwc_jit_file *table = is_map ? &jit->map : &jit->dump;

		match = uwc_jit_file_match(table, addr, time);
		if (match.load)
			break;
		catch_up(binary, table, is_map ? binary->id->path : binary->id->jitdump_path,
			 is_map ? uwc_read_perf_map : uwc_read_jitdump);
		match = uwc_jit_file_match(table, addr, time);
	}
	return match;
}

bool uwc_jit_function(struct uwc_binary *binary, uint64_t addr, uint64_t time,
		      struct uwc_jit_function *function)
{
	struct uwc_jit_match match = look_up(binary, addr, time);

	if (!match.load)
		return false;

	const struct uwc_jit_load *load = match.load;
	const struct uwc_jit_code *body = load->body;
	size_t count = uwc_count_up_to(body->lines, body->line_count, sizeof(body->lines[0]),
				       addr - load->range.start);

	*function = (struct uwc_jit_function){
		.range = load->range,
		.first_time = match.first_time,
		.last_time = match.last_time,
		.name = body->name,
		.file = count ? body->lines[count - 1].file : NULL,
		.line = count ? body->lines[count - 1].line : 0,
	};
	return true;
}

static bool overlaps(const struct uwc_jit_file *table, struct uwc_range range)
{
	for (size_t i = 0; i < table->loads.count; i++)
		if (table->loads.items[i].range.start < range.end &&
		    table->loads.items[i].range.end > range.start)
			return true;
	return false;
}

bool uwc_jit_has_code(struct uwc_binary *binary, struct uwc_range range)
{
	if (look_up(binary, range.start, 0).load)
		return true;

	const struct jit *jit = binary->parts[UWC_PART_JIT].data;

	return jit && (overlaps(&jit->dump, range) || overlaps(&jit->map, range));
}

bool uwc_jit_rule(struct uwc_binary *binary, uint64_t addr, uint64_t time, struct uwc_row *row,
		  bool *timeless)
{
	struct uwc_jit_match match = look_up(binary, addr, time);
	const struct uwc_jit_load *load = match.load;

	*timeless = match.first_time == 0 && match.last_time == UINT64_MAX;
	row->function = load ? load->range : (struct uwc_range){ 0 };
	/* Where several pieces may have been meant, a wrong rule would give a false frame. */
	return load && match.certain && load->body->eh_frame_size &&
	       uwc_jit_load_rule(&binary->account, match.table, load, addr, row);
}
