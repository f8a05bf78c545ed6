/* SPDX-License-Identifier: MIT */
/*
 * The pprof format, after profile.proto. Ids are given in sample order. Addresses are those of the
 * ELF files, so that all processes share their locations.
 */
#include "cli/formats/protobuf.h"
#include "cli/formats/tree.h"
#include "cli/run.h"
#include <stdlib.h>

/* The field numbers of profile.proto. */
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_DURATION = 10,
	PROFILE_DEFAULT_SAMPLE_TYPE = 14,
	ID = 1, /* of a mapping, a location or a function */
	TYPE_NAME = 1,
	TYPE_UNIT = 2,
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES = 2,
	SAMPLE_LABEL = 3,
	LABEL_KEY = 1,
	LABEL_STRING = 2,
	LABEL_NUMBER = 3,
	MAPPING_START = 2,
	MAPPING_LIMIT = 3,
	MAPPING_FILE_OFFSET = 4,
	MAPPING_FILE = 5,
	MAPPING_BUILD_ID = 6,
	MAPPING_HAS_FUNCTIONS = 7,
	MAPPING_HAS_FILES = 8,
	MAPPING_HAS_LINES = 9,
	MAPPING_HAS_INLINE_FRAMES = 10,
	LOCATION_MAPPING = 2,
	LOCATION_ADDRESS = 3,
	LOCATION_LINE = 4,
	LINE_FUNCTION = 1,
	LINE_NUMBER = 2,
	FUNCTION_NAME = 2,
	FUNCTION_FILE = 4
};

/* What a sample is labelled with. These are the children of the tree's root. */
struct origin {
	uint32_t event;
	uint32_t pid;
	uint32_t tid;
	uint32_t comm;
	uint32_t end;
};

struct mapping {
	const struct binary *binary;
	uint64_t start;
	uint64_t limit;
	uint64_t file_offset;
};

struct profile {
	struct run *run;
	struct tree tree; /* labelled with the ids of locations */
	struct interner strings;
	struct interner origins;
	/* These two hold messages without their ids. An id is an item's number plus one. */
	struct interner locations;
	struct interner functions;
	struct interner mapping_keys;
	struct mapping *mappings;
	size_t mapping_capacity;
	uint32_t *columns; /* of each event's pair of values */
	uint32_t column_count;
	uint64_t duration, first_time, last_time;

	struct proto_file file;
	struct text message, part, name;
};

static uint32_t string_id(struct profile *profile, const char *string)
{
	profile->name.size = 0;
	text_escaped(&profile->name, string);
	return intern(&profile->strings, profile->name.bytes, profile->name.size);
}

static void *begin(struct run *run)
{
	struct profile *profile = allocate(1, sizeof(*profile));

	profile->run = run;
	tree_init(&profile->tree);
	string_id(profile, "");
	return profile;
}

/* For each name, its line and then its symbol and its file as C strings. */
static void describe(void *state, const struct site *site, const struct unwcore_name *names,
		     size_t count, struct text *text)
{
	(void)state;
	(void)site;
	for (const struct unwcore_name *name = names; name < names + count; name++) {
		if (!name->symbol)
			continue;
		text_add(text, &name->line, sizeof(name->line));
		text_add(text, name->symbol, strlen(name->symbol) + 1);
		text_string(text, name->file ? name->file : "");
		text_char(text, '\0');
	}
}

/* The kernel and JIT code have no file to be mapped from, so theirs grow around their addresses. */
static uint32_t mapping_id(struct profile *profile, const struct sample *sample, size_t index,
			   uint64_t address)
{
	const struct unwcore_frame *frame = &sample->frames[index];
	struct mapping wanted = { sample->sites[index]->binary, address, address + 1, 0 };
	struct unwcore_mapping found;
	uint64_t bias = frame->ip - frame->vaddr;

	if (!frame->module)
		return 0;
	if (wanted.binary->kind != UNWCORE_MODULE_JIT &&
	    !unwcore_space_find(sample->record.space, address + bias, &found, sizeof(found)) &&
	    found.module == frame->module && found.start - bias <= address)
		wanted = (struct mapping){ wanted.binary, found.start - bias, found.end - bias,
					   found.file_offset };

	uint64_t key[] = { (uintptr_t)wanted.binary, wanted.file_offset };
	size_t known = profile->mapping_keys.count;
	uint32_t number = intern(&profile->mapping_keys, key, sizeof(key));

	RESERVE(profile->mappings, profile->mapping_capacity, known + 1);
	struct mapping *mapping = &profile->mappings[number];

	if (number == known)
		*mapping = wanted;
	if (wanted.start < mapping->start)
		mapping->start = wanted.start;
	if (wanted.limit > mapping->limit)
		mapping->limit = wanted.limit;
	return number + 1;
}

static uint32_t take_id(struct interner *messages, struct text *message)
{
	uint32_t number = intern(messages, message->bytes, message->size);

	message->size = 0;
	return number + 1;
}

static void add_lines(struct profile *profile, const struct site *site)
{
	for (const char *next = site->text; next < site->text + site->text_size;) {
		const char *symbol = next + sizeof(uint32_t), *file = symbol + strlen(symbol) + 1;
		uint32_t line;

		memcpy(&line, next, sizeof(line));
		/* With no system name, pprof leaves the name as it is. */
		proto_number(&profile->part, FUNCTION_NAME, string_id(profile, symbol));
		proto_number(&profile->part, FUNCTION_FILE, string_id(profile, file));
		proto_number(&profile->part, LINE_FUNCTION,
			     take_id(&profile->functions, &profile->part));
		proto_number(&profile->part, LINE_NUMBER, line);
		proto_move(&profile->message, LOCATION_LINE, &profile->part);
		next = file + strlen(file) + 1;
	}
}

static uint32_t location_of(void *context, const struct sample *sample, size_t index)
{
	struct profile *profile = context;
	struct site *site = sample->sites[index];

	if (!site->mark) {
		uint64_t address =
			site->vaddr - (site->flags & UNWCORE_FRAME_RETURN_ADDRESS && site->vaddr);

		proto_number(&profile->message, LOCATION_MAPPING,
			     mapping_id(profile, sample, index, address));
		proto_number(&profile->message, LOCATION_ADDRESS, address);
		add_lines(profile, site);
		site->mark = take_id(&profile->locations, &profile->message);
	}
	return site->mark;
}

static void foresee(void *state, const struct sample *sample)
{
	struct profile *profile = state;
	const struct unwcore_record *record = &sample->record;
	struct origin origin = { sample->event->index, (uint32_t)record->pid, (uint32_t)record->tid,
				 string_id(profile, record->comm), sample->end };
	uint32_t label = intern(&profile->origins, &origin, sizeof(origin));

	tree_plan(&profile->tree,
		  tree_child(&profile->tree, (struct tree_place){ TREE_ROOT, 0 }, label), sample,
		  record->period ? record->period : 1, location_of, profile);
}

static void collect(void *state, const struct sample *sample)
{
	struct profile *profile = state;
	const struct unwcore_record *record = &sample->record;

	tree_add(&profile->tree);
	if (!profile->first_time)
		profile->first_time = record->time;
	if (record->time > profile->last_time)
		profile->last_time = record->time;
}

static void end_recording(void *state)
{
	struct profile *profile = state;

	profile->duration =
		saturating_add(profile->duration, profile->last_time - profile->first_time);
	profile->first_time = profile->last_time = 0;
}

static uint64_t as_signed(uint64_t value)
{
	return value > INT64_MAX ? INT64_MAX : value;
}

static void write_type(struct profile *profile, const char *name, const char *unit, bool is_default)
{
	proto_number(&profile->message, TYPE_NAME, string_id(profile, name));
	proto_number(&profile->message, TYPE_UNIT, string_id(profile, unit));
	proto_file_move(&profile->file, PROFILE_SAMPLE_TYPE, &profile->message);
	if (is_default)
		proto_number(&profile->file.message, PROFILE_DEFAULT_SAMPLE_TYPE,
			     string_id(profile, name));
}

/* Each event with samples has two values: how many there are, and the sum of their periods. */
static void write_types(struct profile *profile)
{
	const struct events *events = &profile->run->events;
	bool counts = profile->run->counts_samples;
	struct text name = { 0 };

	profile->columns = allocate(events->names.count, sizeof(*profile->columns));
	for (size_t i = 0; i < events->names.count; i++)
		if (events->all[i]->samples)
			profile->columns[i] = profile->column_count++;
	if (!profile->column_count)
		write_type(profile, "samples", "count", true);
	for (size_t i = 0; i < events->names.count; i++) {
		const struct event *event = events->all[i];
		bool is_first = !profile->columns[i];

		if (!event->samples)
			continue;
		name.size = 0;
		if (profile->column_count > 1)
			text_printf(&name, "%s_", event->name);
		text_string(&name, "samples");
		write_type(profile, text_terminated(&name), "count", is_first && counts);
		write_type(profile, event->name, event->counts_time ? "nanoseconds" : "count",
			   is_first && !counts);
	}
	text_free(&name);
}

static void add_label(struct profile *profile, const char *key, unsigned field, uint64_t value)
{
	proto_number(&profile->part, LABEL_KEY, string_id(profile, key));
	proto_number(&profile->part, field, value);
	proto_move(&profile->message, SAMPLE_LABEL, &profile->part);
}

static void write_sample(struct profile *profile, size_t leaf)
{
	const struct node *node = &profile->tree.nodes[leaf];
	const struct tally *tally = tree_tally(&profile->tree, leaf);

	for (; node->parent != TREE_ROOT; node = &profile->tree.nodes[node->parent])
		proto_varint(&profile->part, node->label);
	proto_move(&profile->message, SAMPLE_LOCATIONS, &profile->part);

	const struct origin *origin = (const void *)profile->origins.items[node->label].bytes;

	for (uint32_t column = 0; column < profile->column_count; column++) {
		bool is_own = column == profile->columns[origin->event];

		proto_varint(&profile->part, is_own ? tally->samples : 0);
		proto_varint(&profile->part, is_own ? as_signed(tally->weight) : 0);
	}
	proto_move(&profile->message, SAMPLE_VALUES, &profile->part);
	add_label(profile, "pid", LABEL_NUMBER, (uint64_t)(int32_t)origin->pid);
	add_label(profile, "tid", LABEL_NUMBER, (uint64_t)(int32_t)origin->tid);
	add_label(profile, "comm", LABEL_STRING, origin->comm);
	add_label(profile, "end", LABEL_STRING, string_id(profile, unwcore_end_name(origin->end)));
	proto_file_move(&profile->file, PROFILE_SAMPLE, &profile->message);
}

static void write_mapping(struct profile *profile, size_t number)
{
	const struct mapping *mapping = &profile->mappings[number];
	const struct options *options = profile->run->options;
	bool is_named = !options->no_symbols && !mapping->binary->problem;
	struct text *message = &profile->message;

	proto_number(message, ID, number + 1);
	proto_number(message, MAPPING_START, mapping->start);
	proto_number(message, MAPPING_LIMIT, mapping->limit);
	proto_number(message, MAPPING_FILE_OFFSET, mapping->file_offset);
	proto_number(message, MAPPING_FILE, string_id(profile, mapping->binary->path));
	proto_number(message, MAPPING_BUILD_ID, string_id(profile, mapping->binary->build_id));
	proto_number(message, MAPPING_HAS_FUNCTIONS, is_named);
	proto_number(message, MAPPING_HAS_FILES, is_named);
	proto_number(message, MAPPING_HAS_LINES, is_named);
	proto_number(message, MAPPING_HAS_INLINE_FRAMES, is_named && !options->no_inline);
	proto_file_move(&profile->file, PROFILE_MAPPING, message);
}

static bool is_program(const struct binary *binary)
{
	return binary->kind == UNWCORE_MODULE_FILE && !strstr(binary->base_name, ".so");
}

/* Readers take the first mapping for the program. */
static void write_mappings(struct profile *profile)
{
	for (int programs = 1; programs >= 0; programs--)
		for (size_t i = 0; i < profile->mapping_keys.count; i++)
			if (is_program(profile->mappings[i].binary) == programs)
				write_mapping(profile, i);
}

static void write_table(struct profile *profile, unsigned field, struct interner *table)
{
	for (size_t i = 0; i < table->count; i++) {
		if (field != PROFILE_STRING)
			proto_number(&profile->message, ID, i + 1);
		text_add(&profile->message, table->items[i].bytes, table->items[i].size);
		proto_file_move(&profile->file, field, &profile->message);
	}
	interner_free(table);
}

static void end(void *state)
{
	struct profile *profile = state;

	proto_file_open(&profile->file, &profile->run->output);
	write_types(profile);
	for (size_t i = 0; i < profile->tree.count; i++)
		if (profile->tree.nodes[i].tally)
			write_sample(profile, i);
	write_mappings(profile);
	write_table(profile, PROFILE_LOCATION, &profile->locations);
	write_table(profile, PROFILE_FUNCTION, &profile->functions);
	write_table(profile, PROFILE_STRING, &profile->strings);
	proto_number(&profile->file.message, PROFILE_DURATION, as_signed(profile->duration));
	proto_file_close(&profile->file);

	tree_free(&profile->tree);
	interner_free(&profile->origins);
	interner_free(&profile->mapping_keys);
	text_free(&profile->message);
	text_free(&profile->part);
	text_free(&profile->name);
	free(profile->mappings);
	free(profile->columns);
	free(profile);
}

const struct format pprof_format = {
	.name = "pprof",
	.is_binary = true,
	.merges = true,
	.has_lines = true,
	.keeps_spaces = true,
	.begin = begin,
	.describe = describe,
	.foresee = foresee,
	.collect = collect,
	.end_recording = end_recording,
	.end = end,
};
