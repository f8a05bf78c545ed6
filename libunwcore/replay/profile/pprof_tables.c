/* SPDX-License-Identifier: MIT */
/* Fills pprof's tables of strings, mappings, functions and locations as samples arrive. */
#include <stdlib.h>

#include "replay/escape.h"
#include "replay/packed_names.h"
#include "replay/profile/pprof.h"
#include "replay/profile/protobuf.h"

static uint32_t prefixed_string(struct uwc_pprof *pprof, const char *prefix, const char *string)
{
	pprof->string.size = 0;
	uwc_text_string(&pprof->string, prefix);
	uwc_text_escaped(&pprof->string, string);
	return uwc_intern(&pprof->strings, pprof->string.bytes, pprof->string.size);
}

uint32_t uwc_pprof_string(struct uwc_pprof *pprof, const char *string)
{
	return prefixed_string(pprof, "", string);
}

struct uwc_pprof *uwc_pprof_new(void)
{
	struct uwc_pprof *pprof = calloc(1, sizeof(*pprof));

	/* The format wants string 0 to be empty. */
	if (pprof)
		uwc_pprof_string(pprof, "");
	return pprof;
}

void uwc_pprof_free(struct uwc_pprof *pprof)
{
	if (!pprof)
		return;
	uwc_interner_free(&pprof->strings);
	uwc_interner_free(&pprof->origins);
	uwc_interner_free(&pprof->locations);
	uwc_interner_free(&pprof->functions);
	uwc_interner_free(&pprof->mapping_keys);
	free(pprof->mappings.items);
	free(pprof->totals.items);
	uwc_text_free(&pprof->message);
	uwc_text_free(&pprof->part);
	uwc_text_free(&pprof->string);
	free(pprof);
}

int uwc_pprof_error(const struct uwc_pprof *pprof)
{
	bool out_of_memory = pprof->strings.out_of_memory || pprof->origins.out_of_memory ||
			     pprof->locations.out_of_memory || pprof->functions.out_of_memory ||
			     pprof->mapping_keys.out_of_memory || pprof->message.out_of_memory ||
			     pprof->part.out_of_memory || pprof->string.out_of_memory;

	return out_of_memory ? UNWCORE_E_NO_MEMORY : 0;
}

/*
 * The kernel and JIT code are mapped from no file, so their mappings grow around their addresses.
 */
static uint32_t mapping_id(struct uwc_pprof *pprof, const struct uwc_replay_sample *sample,
			   size_t index, uint64_t address)
{
	const struct unwcore_frame *frame = &sample->frames[index];
	const struct uwc_module_info *module = sample->locations[index]->module_info;
	struct uwc_pprof_mapping wanted = { module, address, address + 1, 0 };
	struct unwcore_mapping found;
	uint64_t bias = frame->ip - frame->vaddr;

	if (!frame->module)
		return 0;
	if (module->kind != UNWCORE_MODULE_JIT &&
	    !unwcore_space_find(sample->record.space, address + bias, &found, sizeof(found)) &&
	    found.module == frame->module && found.start - bias <= address)
		wanted = (struct uwc_pprof_mapping){ module, found.start - bias, found.end - bias,
						     found.file_offset };

	uint64_t key[] = { module->index, wanted.file_offset };
	uint32_t number = uwc_intern(&pprof->mapping_keys, key, sizeof(key));

	if (number < pprof->mappings.count) {
		struct uwc_pprof_mapping *mapping = &pprof->mappings.items[number];

		mapping->start = UWC_MIN(mapping->start, wanted.start);
		mapping->limit = UWC_MAX(mapping->limit, wanted.limit);
	} else if (!UWC_ARRAY_ADD(NULL, pprof->mappings, wanted)) {
		pprof->mapping_keys.out_of_memory = true;
	}
	return number + 1;
}

/* Moves the message into the table, unless an equal one is there, and returns its id. */
static uint32_t message_id(struct uwc_interner *table, struct uwc_text *message)
{
	uint32_t number = uwc_intern(table, message->bytes, message->size);

	message->size = 0;
	return number + 1;
}

static void add_line(struct uwc_pprof *pprof, const char *prefix, const struct unwcore_name *name)
{
	struct uwc_text *part = &pprof->part;

	/* With no system name, pprof leaves the name as it is. */
	uwc_proto_number(part, PPROF_FUNCTION_NAME, prefixed_string(pprof, prefix, name->symbol));
	uwc_proto_number(part, PPROF_FUNCTION_FILE,
			 name->file ? uwc_pprof_string(pprof, name->file) : 0);
	uwc_proto_number(part, PPROF_LINE_FUNCTION, message_id(&pprof->functions, part));
	uwc_proto_number(part, PPROF_LINE_NUMBER, name->line);
	uwc_proto_move(&pprof->message, PPROF_LOCATION_LINE, part);
}

static void add_lines(struct uwc_pprof *pprof, const struct uwc_frame_location *location)
{
	bool is_guess = location->flags & UWC_LOCATION_GUESS;
	struct unwcore_name name;

	for (size_t offset = 0; uwc_unpack_name(location, &offset, &name);) {
		/* Only a function can bear the mark, so a guess needs one. */
		if (is_guess && !name.symbol)
			name.symbol = location->module_info->base_name;
		if (name.symbol)
			add_line(pprof, is_guess ? UWC_GUESS_PREFIX : "", &name);
	}
}

static uint32_t location_label(void *context, const struct uwc_replay_sample *sample, size_t index)
{
	struct uwc_pprof *pprof = context;
	struct uwc_frame_location *location = sample->locations[index];

	if (location->id)
		return location->id;

	uint64_t address = uwc_location_address(location);

	uwc_proto_number(&pprof->message, PPROF_LOCATION_MAPPING,
			 mapping_id(pprof, sample, index, address));
	uwc_proto_number(&pprof->message, PPROF_LOCATION_ADDRESS, address);
	add_lines(pprof, location);
	location->id = message_id(&pprof->locations, &pprof->message);
	if (location->flags & UNWCORE_FRAME_AFTER_GAP) {
		add_line(pprof, "", &(struct unwcore_name){ .symbol = UWC_GAP_NAME });
		pprof->gap_location = message_id(&pprof->locations, &pprof->message);
		location->id |= UWC_PPROF_GAP;
	}
	return location->id;
}

static struct uwc_pprof_origin origin_of(struct uwc_pprof *pprof,
					 const struct uwc_replay_sample *sample)
{
	const struct unwcore_record *record = &sample->record;
	struct uwc_pprof_origin origin = { sample->event->sum->index, record->pid, record->tid,
					   uwc_pprof_string(pprof, record->comm),
					   .end = sample->end };

	for (size_t i = 0; i < sample->frame_count; i++) {
		const struct unwcore_frame *frame = &sample->frames[i];

		if (uwc_frame_is_guess(frame))
			origin.guesses |= UINT32_C(1) << frame->method;
		origin.has_gap |= !!(frame->flags & UNWCORE_FRAME_AFTER_GAP);
	}
	return origin;
}

static int add_to_total(struct uwc_pprof *pprof, uint32_t event, uint64_t weight)
{
	const struct uwc_tally none = { 0 };

	while (pprof->totals.count <= event)
		if (!UWC_ARRAY_ADD(NULL, pprof->totals, none))
			return UNWCORE_E_NO_MEMORY;

	struct uwc_tally *total = &pprof->totals.items[event];

	total->weight = uwc_saturating_add(total->weight, weight);
	total->samples++;
	return 0;
}

int uwc_pprof_plan(struct uwc_profile *profile, const struct uwc_replay_sample *sample)
{
	struct uwc_pprof *pprof = profile->pprof;
	const struct unwcore_record *record = &sample->record;
	struct uwc_pprof_origin origin = origin_of(pprof, sample);
	uint64_t weight = UWC_MAX(record->period, 1);
	struct uwc_call_cursor base = { 0 };
	int error = uwc_call_tree_descend(&profile->tree, &base,
					  uwc_intern(&pprof->origins, &origin, sizeof(origin)));

	if (record->time) {
		if (!pprof->first_time || record->time < pprof->first_time)
			pprof->first_time = record->time;
		pprof->last_time = UWC_MAX(pprof->last_time, record->time);
	}
	if (error >= 0)
		error = add_to_total(pprof, origin.event, weight);
	if (error >= 0)
		error = uwc_call_tree_plan(&profile->tree, base, sample, weight, location_label,
					   pprof);
	return error < 0 ? error : uwc_pprof_error(pprof);
}

void uwc_pprof_end_recording(struct uwc_pprof *pprof, int64_t wall_clock_offset)
{
	int64_t start;

	if (wall_clock_offset && pprof->first_time &&
	    !__builtin_add_overflow(pprof->first_time, wall_clock_offset, &start) && start > 0 &&
	    (!pprof->start || start < pprof->start))
		pprof->start = start;
	pprof->duration = uwc_saturating_add(pprof->duration, pprof->last_time - pprof->first_time);
	pprof->first_time = pprof->last_time = 0;
}
