/* SPDX-License-Identifier: MIT */
/* Writes a pprof profile as a gzipped protocol buffer. */
#include <stdlib.h>

#include "replay/profile/pprof.h"
#include "replay/profile/protobuf.h"

struct pprof_writer {
	const struct uwc_profile *profile;
	struct uwc_pprof *pprof;
	struct uwc_proto_file file;
	/*
	 * Each event with samples has a pair of values: their number and the sum of their periods.
	 */
	uint32_t *pairs; /* by event: its pair, counted from 1, or 0 if it has none */
	uint32_t pair_count;
};

static const struct uwc_pprof_origin *origin_of(const struct uwc_pprof *pprof, size_t number)
{
	return (const void *)pprof->origins.strings.items[number]->bytes;
}

static void add_string(struct uwc_pprof *pprof, struct uwc_text *message, unsigned field,
		       const char *string)
{
	uwc_proto_number(message, field, uwc_pprof_string(pprof, string));
}

static void write_type(struct pprof_writer *writer, const char *name, const char *unit,
		       bool is_default)
{
	struct uwc_pprof *pprof = writer->pprof;

	add_string(pprof, &pprof->message, PPROF_TYPE_NAME, name);
	add_string(pprof, &pprof->message, PPROF_TYPE_UNIT, unit);
	uwc_proto_file_move(&writer->file, PPROF_PROFILE_SAMPLE_TYPE, &pprof->message);
	if (is_default)
		add_string(pprof, &writer->file.message, PPROF_PROFILE_DEFAULT_SAMPLE_TYPE, name);
}

static void write_types(struct pprof_writer *writer, const struct uwc_replay_events *events)
{
	bool counts = writer->profile->options.flags & UNWCORE_PROFILE_COUNT_SAMPLES;
	struct uwc_text *name = &writer->pprof->part;

	for (size_t i = 0; i < writer->pprof->origins.strings.count; i++)
		writer->pairs[origin_of(writer->pprof, i)->event] = 1;
	for (size_t i = 0; i < events->all.count; i++)
		if (writer->pairs[i])
			writer->pairs[i] = ++writer->pair_count;
	if (!writer->pair_count)
		write_type(writer, "samples", "count", true);
	for (size_t i = 0; i < events->all.count; i++) {
		const struct uwc_replay_event *event = events->all.items[i];
		bool is_first = writer->pairs[i] == 1;

		if (!writer->pairs[i])
			continue;
		if (writer->pair_count > 1)
			uwc_text_printf(name, "%s_", event->name);
		uwc_text_string(name, "samples");
		write_type(writer, uwc_text_terminated(name), "count", is_first && counts);
		write_type(writer, event->name, event->counts_time ? "nanoseconds" : "count",
			   is_first && !counts);
		name->size = 0;
	}
}

static void add_label(struct uwc_pprof *pprof, const char *key, unsigned field, int64_t value)
{
	add_string(pprof, &pprof->part, PPROF_LABEL_KEY, key);
	uwc_proto_number(&pprof->part, field, (uint64_t)value);
	uwc_proto_move(&pprof->message, PPROF_SAMPLE_LABEL, &pprof->part);
}

static void write_sample(struct pprof_writer *writer, size_t leaf)
{
	struct uwc_pprof *pprof = writer->pprof;
	const struct uwc_call_node *nodes = writer->profile->tree.nodes.items, *node = &nodes[leaf];
	const struct uwc_tally *tally = uwc_call_tree_tally(&writer->profile->tree, leaf);

	for (; node->parent != UWC_ROOT_NODE; node = &nodes[node->parent])
		uwc_proto_varint(&pprof->part, node->label);
	uwc_proto_move(&pprof->message, PPROF_SAMPLE_LOCATIONS, &pprof->part);

	const struct uwc_pprof_origin *origin = origin_of(pprof, node->label);

	for (uint32_t pair = 1; pair <= writer->pair_count; pair++) {
		bool is_own = pair == writer->pairs[origin->event];

		uwc_proto_varint(&pprof->part, is_own ? tally->samples : 0);
		uwc_proto_varint(&pprof->part, is_own ? UWC_MIN(tally->weight, INT64_MAX) : 0);
	}
	uwc_proto_move(&pprof->message, PPROF_SAMPLE_VALUES, &pprof->part);
	add_label(pprof, "pid", PPROF_LABEL_NUMBER, origin->pid);
	add_label(pprof, "tid", PPROF_LABEL_NUMBER, origin->tid);
	add_label(pprof, "comm", PPROF_LABEL_STRING, origin->comm);
	add_label(pprof, "end", PPROF_LABEL_STRING,
		  uwc_pprof_string(pprof, unwcore_end_name(origin->end)));
	uwc_proto_file_move(&writer->file, PPROF_PROFILE_SAMPLE, &pprof->message);
}

static void write_mapping(struct pprof_writer *writer, size_t number)
{
	struct uwc_pprof *pprof = writer->pprof;
	const struct uwc_pprof_mapping *mapping = &pprof->mappings.items[number];
	const struct unwcore_profile_options *options = &writer->profile->options;
	bool is_named = !(options->flags & UNWCORE_PROFILE_NO_SYMBOLS) && !mapping->module->problem;
	bool has_lines = is_named && options->naming & UNWCORE_NAMING_LINES;
	struct uwc_text *message = &pprof->message;

	uwc_proto_number(message, PPROF_ID, number + 1);
	uwc_proto_number(message, PPROF_MAPPING_START, mapping->start);
	uwc_proto_number(message, PPROF_MAPPING_LIMIT, mapping->limit);
	uwc_proto_number(message, PPROF_MAPPING_FILE_OFFSET, mapping->file_offset);
	add_string(pprof, message, PPROF_MAPPING_FILE, mapping->module->path);
	add_string(pprof, message, PPROF_MAPPING_BUILD_ID, mapping->module->build_id);
	uwc_proto_number(message, PPROF_MAPPING_HAS_FUNCTIONS, is_named);
	uwc_proto_number(message, PPROF_MAPPING_HAS_FILES, has_lines);
	uwc_proto_number(message, PPROF_MAPPING_HAS_LINES, has_lines);
	uwc_proto_number(message, PPROF_MAPPING_HAS_INLINE_FRAMES,
			 is_named && options->naming & UNWCORE_NAMING_INLINE);
	uwc_proto_file_move(&writer->file, PPROF_PROFILE_MAPPING, message);
}

static bool is_program(const struct uwc_module_info *module)
{
	return module->kind == UNWCORE_MODULE_FILE && !strstr(module->base_name, ".so");
}

static void write_table(struct pprof_writer *writer, unsigned field,
			const struct uwc_interner *table)
{
	struct uwc_text *message = &writer->pprof->message;

	for (size_t i = 0; i < table->strings.count; i++) {
		if (field != PPROF_PROFILE_STRING)
			uwc_proto_number(message, PPROF_ID, i + 1);
		uwc_text_add(message, table->strings.items[i]->bytes,
			     table->strings.items[i]->size);
		uwc_proto_file_move(&writer->file, field, message);
	}
}

int uwc_pprof_write(struct uwc_profile *profile, const struct uwc_replay_events *events,
		    uwc_profile_writer *write, void *context)
{
	struct uwc_pprof *pprof = profile->pprof;
	struct pprof_writer writer = { profile, pprof,
				       .pairs = calloc(events->all.count + 1, sizeof(uint32_t)) };

	if (!writer.pairs)
		return UNWCORE_E_NO_MEMORY;
	uwc_proto_file_open(&writer.file, write, context);
	write_types(&writer, events);
	for (size_t i = 0; i < profile->tree.nodes.count; i++)
		if (profile->tree.nodes.items[i].tally)
			write_sample(&writer, i);
	/* Readers take the first mapping for the program, so programs go before libraries. */
	for (int programs = 1; programs >= 0; programs--)
		for (size_t i = 0; i < pprof->mappings.count; i++)
			if (is_program(pprof->mappings.items[i].module) == programs)
				write_mapping(&writer, i);
	write_table(&writer, PPROF_PROFILE_LOCATION, &pprof->locations);
	write_table(&writer, PPROF_PROFILE_FUNCTION, &pprof->functions);
	write_table(&writer, PPROF_PROFILE_STRING, &pprof->strings);
	uwc_proto_number(&writer.file.message, PPROF_PROFILE_DURATION,
			 UWC_MIN(pprof->duration, INT64_MAX));
	free(writer.pairs);
	if (writer.file.error >= 0)
		writer.file.error = uwc_pprof_error(pprof);
	return uwc_proto_file_close(&writer.file);
}
