/* SPDX-License-Identifier: MIT */
/* Fills pprof's tables of strings, mappings, functions and locations as samples arrive. */
#include <stdlib.h>

#include "replay/escape.h"
#include "replay/packed_names.h"
#include "replay/profile/pprof.h"
#include "replay/profile/protobuf.h"

uint32_t uwc_pprof_string(struct uwc_pprof *pprof, const char *string)
{
	pprof->string.size = 0;
	uwc_text_escaped(&pprof->string, string);
	return uwc_intern(&pprof->strings, pprof->string.bytes, pprof->string.size);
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

static void add_line(struct uwc_pprof *pprof, const struct unwcore_name *name)
{
	struct uwc_text *part = &pprof->part;

	/* With no system name, pprof leaves the name as it is. */
	uwc_proto_number(part, PPROF_FUNCTION_NAME, uwc_pprof_string(pprof, name->symbol));
	uwc_proto_number(part, PPROF_FUNCTION_FILE,
			 name->file ? uwc_pprof_string(pprof, name->file) : 0);
	uwc_proto_number(part, PPROF_LINE_FUNCTION, message_id(&pprof->functions, part));
	uwc_proto_number(part, PPROF_LINE_NUMBER, name->line);
	uwc_proto_move(&pprof->message, PPROF_LOCATION_LINE, part);
}

static uint32_t location_id(void *context, const struct uwc_replay_sample *sample, size_t index)
{
	struct uwc_pprof *pprof = context;
	struct uwc_frame_location *location = sample->locations[index];
	struct unwcore_name name;

	if (location->id)
		return location->id;

	uint64_t address = uwc_location_address(location);

	uwc_proto_number(&pprof->message, PPROF_LOCATION_MAPPING,
			 mapping_id(pprof, sample, index, address));
	uwc_proto_number(&pprof->message, PPROF_LOCATION_ADDRESS, address);
	for (size_t offset = 0; uwc_unpack_name(location, &offset, &name);)
		if (name.symbol)
			add_line(pprof, &name);
	return location->id = message_id(&pprof->locations, &pprof->message);
}

int uwc_pprof_plan(struct uwc_profile *profile, const struct uwc_replay_sample *sample)
{
	struct uwc_pprof *pprof = profile->pprof;
	const struct unwcore_record *record = &sample->record;
	struct uwc_pprof_origin origin = { sample->event->index, record->pid, record->tid,
					   uwc_pprof_string(pprof, record->comm), sample->end };
	struct uwc_call_cursor base = { 0 };
	int error = uwc_call_tree_descend(&profile->tree, &base,
					  uwc_intern(&pprof->origins, &origin, sizeof(origin)));

	if (!pprof->first_time)
		pprof->first_time = record->time;
	pprof->last_time = UWC_MAX(pprof->last_time, record->time);
	if (error >= 0)
		error = uwc_call_tree_plan(&profile->tree, base, sample, UWC_MAX(record->period, 1),
					   location_id, pprof);
	return error < 0 ? error : uwc_pprof_error(pprof);
}
