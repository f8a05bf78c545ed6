/* SPDX-License-Identifier: MIT */
/* A JIT module's jitdump and perf map, read on first use and again as they grow. */
#include <unistd.h>

#include "base/strings.h"
#include "tables/jit/file.h"

/* stdio writes whole blocks, of this size or a multiple. */
#define BLOCK_BYTES 4096

struct jit {
	struct uwc_jit_source dump;
	struct uwc_jit_source map;
	struct uwc_jit_cfi cfi;
	bool may_grow;
	int32_t live_pid;
	uint64_t latest_sample_time;
};

static void clear(void *data)
{
	struct jit *jit = data;

	uwc_jit_cfi_clear(&jit->cfi);
	uwc_jit_source_clear(&jit->dump);
	uwc_jit_source_clear(&jit->map);
}

static bool is_still_recorded(const struct uwc_binary *binary)
{
	const struct unwcore_module_id *id = binary->id;

	if (id->recording_end)
		return id->recording_end == UWC_STILL_RECORDING;
	/* Where the host's files are of no concern, its process with that number is a stranger. */
	return id->pid && !(binary->finder->options->flags & UNWCORE_STORE_NO_HOST_FILES) &&
	       getpgid((pid_t)id->pid) >= 0;
}

/* NULL if out of memory. */
static struct jit *jit_of(struct uwc_binary *binary)
{
	struct jit *jit = binary->parts[UWC_PART_JIT].data;

	if (!jit && (jit = uwc_binary_part(binary, UWC_PART_JIT, sizeof(*jit), clear)))
		jit->may_grow = is_still_recorded(binary);
	return jit;
}

void uwc_jit_follow(struct uwc_binary *binary, int32_t live_pid, uint64_t latest_sample_time)
{
	struct jit *jit = jit_of(binary);

	if (jit) {
		jit->live_pid = live_pid;
		jit->latest_sample_time = latest_sample_time;
	}
}

/* `time` is that of a sample, which has therefore been taken by now. */
static void update(struct uwc_binary *binary, struct jit *jit, struct uwc_jit_source *source,
		   uint64_t time)
{
	bool is_jitdump = source == &jit->dump;

	if (is_jitdump)
		uwc_jit_cfi_clear(&jit->cfi);
	uwc_jit_source_update(source, binary, is_jitdump, jit->live_pid, jit->may_grow);
	source->complete_time = UWC_MAX(UWC_MAX(time, jit->latest_sample_time), 1);
}

static bool needs_update(const struct jit *jit, const struct uwc_jit_source *source, uint64_t time)
{
	return !source->complete_time ||
	       (jit->may_grow && (time == 0 || time > source->complete_time));
}

static struct uwc_jit_match match_in(struct uwc_binary *binary, struct jit *jit,
				     struct uwc_jit_source *source, uint64_t addr, uint64_t time)
{
	bool is_stale = needs_update(jit, source, time);

	if (is_stale)
		update(binary, jit, source, time);

	struct uwc_jit_match match = uwc_jit_loads_match(&source->file.loads, addr, time);

	/* Where no recording is known of, the files may be written or brought at any time. */
	if (!match.load && !is_stale && !binary->id->recording_end) {
		update(binary, jit, source, time);
		match = uwc_jit_loads_match(&source->file.loads, addr, time);
	}
	if (jit->may_grow)
		match.last_time = UWC_MIN(match.last_time, source->complete_time);
	return match;
}

/* The jitdump goes first, since it knows times. */
static struct uwc_jit_match look_up(struct uwc_binary *binary, struct jit *jit, uint64_t addr,
				    uint64_t time)
{
	if (!jit)
		return (struct uwc_jit_match){ 0 };

	struct uwc_jit_match match = match_in(binary, jit, &jit->dump, addr, time);
	uint64_t last_time = match.last_time;

	if (!match.load)
		match = match_in(binary, jit, &jit->map, addr, time);
	match.last_time = UWC_MIN(match.last_time, last_time);
	return match;
}

bool uwc_jit_function(struct uwc_binary *binary, uint64_t addr, uint64_t time,
		      struct uwc_jit_function *function)
{
	struct jit *jit = jit_of(binary);
	struct uwc_jit_match match = look_up(binary, jit, addr, time);
	const struct uwc_jit_load *load = match.load;

	*function = (struct uwc_jit_function){
		.first_time = match.first_time,
		.last_time = match.last_time,
		.has_files = jit && jit->dump.file.loads.all.count + jit->map.file.loads.all.count,
	};
	if (!load)
		return false;

	const struct uwc_jit_code *body = load->body;
	size_t count = uwc_count_up_to(body->lines, body->line_count, sizeof(body->lines[0]),
				       addr - load->range.start + body->line_bias);
	uint64_t key[] = { load->time, load->range.start,
			   uwc_hash(body->name, strlen(body->name)) };

	function->is_reused = match.is_reused && body->is_from_dump;
	function->load_time = load->time;
	function->key = uwc_hash(key, sizeof(key)) | 1;
	function->range = load->range;
	function->name = body->name;
	function->file = count ? body->lines[count - 1].file : NULL;
	function->line = count ? body->lines[count - 1].line : 0;
	return true;
}

bool uwc_jit_has_code(struct uwc_binary *binary, struct uwc_range range)
{
	struct jit *jit = jit_of(binary);

	return look_up(binary, jit, range.start, 0).load ||
	       (jit && (uwc_jit_loads_overlap(&jit->dump.file.loads, range) ||
			uwc_jit_loads_overlap(&jit->map.file.loads, range)));
}

bool uwc_jit_has_load(struct uwc_binary *binary, uint64_t after, uint64_t time)
{
	struct jit *jit = jit_of(binary);

	if (jit && needs_update(jit, &jit->dump, time))
		update(binary, jit, &jit->dump, time);
	return jit && UWC_ARRAY_UP_TO(jit->dump.file.loads.all, after) <
			      UWC_ARRAY_UP_TO(jit->dump.file.loads.all, time);
}

/* False unless the piece is one of CPython's trampolines, whose names start with "py::". */
static bool cpython_rule(const struct uwc_arch *arch, const struct uwc_jit_load *load,
			 uint64_t addr, struct uwc_row *row)
{
	if (!arch->cpython_rule || !uwc_starts_with(load->body->name, "py::") ||
	    !arch->cpython_rule(load->range.end - load->range.start, addr - load->range.start,
				&row->rule))
		return false;
	row->method = UNWCORE_METHOD_CODE;
	return true;
}

bool uwc_jit_rule(struct uwc_binary *binary, const struct uwc_arch *arch, uint64_t addr,
		  uint64_t time, struct uwc_row *row, bool *timeless)
{
	struct jit *jit = jit_of(binary);
	struct uwc_jit_match match = look_up(binary, jit, addr, time);
	const struct uwc_jit_load *load = match.load;

	*timeless = match.first_time == 0 && match.last_time == UINT64_MAX;
	row->function = load ? load->range : (struct uwc_range){ 0 };
	if (!load)
		return false;
	/* Where several pieces may have been meant, a wrong rule would give a false frame. */
	return (match.certain && load->body->eh_frame_size && !jit->dump.file.dump.big_endian &&
		uwc_jit_load_rule(&binary->account, &jit->cfi, arch, load, addr, row)) ||
	       cpython_rule(arch, load, addr, row);
}

static bool has_load_after(const struct uwc_jit_file *file, uint64_t time)
{
	return UWC_ARRAY_UP_TO(file->loads.all, time) < file->loads.all.count;
}

bool uwc_jit_dump_is_behind(struct uwc_binary *binary, uint64_t time, uint64_t *size)
{
	struct jit *jit = jit_of(binary);

	if (!jit || has_load_after(&jit->dump.file, time))
		return false;
	update(binary, jit, &jit->dump, 0);

	const struct uwc_jit_file *file = &jit->dump.file;

	*size = file->size;
	return (file->size || file->status.condition == UWC_JIT_EMPTY) &&
	       file->size % BLOCK_BYTES == 0 && !file->dump.ends_in_zeros &&
	       !has_load_after(file, time);
}

void uwc_jit_get_status(struct uwc_binary *binary, struct uwc_jit_status *status)
{
	struct jit *jit = jit_of(binary);

	if (!jit)
		return;
	update(binary, jit, &jit->dump, 0);
	update(binary, jit, &jit->map, 0);
	*status = (struct uwc_jit_status){ jit->dump.file.status, jit->map.file.status };
}
