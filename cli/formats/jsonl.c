/* SPDX-License-Identifier: MIT */
/* The jsonl format: one JSON object for each sample. */
#include "cli/formats/format.h"

static void add_string(struct uwc_text *text, const char *key, const char *value)
{
	uwc_text_string(text, key);
	uwc_text_json(text, value);
}

static void add_module(const struct uwc_frame_location *location, struct uwc_text *text)
{
	if (!location->module)
		return;
	add_string(text, ",\"module\":", location->module_info->path);
	uwc_text_string(text, ",\"vaddr\":\"0x");
	uwc_text_hex(text, location->vaddr, 0);
	uwc_text_char(text, '"');
	if (*location->module_info->build_id)
		add_string(text, ",\"build_id\":", location->module_info->build_id);
}

static void add_flags(const struct uwc_frame_location *location, const struct unwcore_name *name,
		      struct uwc_text *text)
{
	if (name->flags & UNWCORE_NAME_INLINED)
		uwc_text_string(text, ",\"inlined\":true");
	if (name->flags & UNWCORE_NAME_SYNTHETIC)
		uwc_text_string(text, ",\"synthetic\":true");
	if (location->flags & UNWCORE_FRAME_SIGNAL)
		uwc_text_string(text, ",\"signal\":true");
	if (location->flags & UNWCORE_FRAME_UNVERIFIED)
		uwc_text_string(text, ",\"unverified\":true");
	if (location->flags & UNWCORE_FRAME_FILE_OFFSET)
		uwc_text_string(text, ",\"file_offset\":true");
	if (location->flags & UWC_LOCATION_GUESS)
		uwc_text_string(text, ",\"guess\":true");
}

/*
 * A frame's ip and method vary between samples, and the JSON between those two does not. The
 * location's text has that part for each of its names, each after its size.
 */
static void describe(void *context, const struct uwc_frame_location *location,
		     const struct unwcore_name *names, size_t count, struct uwc_text *text)
{
	(void)context;
	for (const struct unwcore_name *name = names; name < names + count; name++) {
		size_t start = text->size;
		uint32_t size = 0;

		uwc_text_add(text, &size, sizeof(size));
		uwc_text_char(text, '"');
		add_module(location, text);
		if (name->symbol)
			add_string(text, ",\"symbol\":", name->symbol);
		if (name->file) {
			add_string(text, ",\"file\":", name->file);
			uwc_text_string(text, ",\"line\":");
			uwc_text_decimal(text, name->line, 0, ' ');
		}
		add_flags(location, name, text);
		uwc_text_string(text, ",\"method\":\"");
		size = (uint32_t)(text->size - start - sizeof(size));
		if (!text->out_of_memory)
			memcpy(text->bytes + start, &size, sizeof(size));
	}
}

static void add_frame(const struct unwcore_frame *frame, const struct uwc_frame_location *location,
		      struct uwc_text *text)
{
	for (const char *part = location->text; part < location->text + location->text_size;) {
		uint32_t size;

		memcpy(&size, part, sizeof(size));
		uwc_text_string(text, "{\"ip\":\"0x");
		uwc_text_hex(text, frame->ip, 0);
		uwc_text_add(text, part + sizeof(size), size);
		uwc_text_string(text, unwcore_method_name(frame->method));
		if (frame->flags & UNWCORE_FRAME_AFTER_GAP)
			uwc_text_string(text, "\",\"after_gap\":true},");
		else
			uwc_text_string(text, "\"},");
		part += sizeof(size) + size;
	}
}

static void render(const struct uwc_replay_sample *sample, struct uwc_text *text)
{
	const struct unwcore_record *record = &sample->record;

	uwc_text_string(text, "{\"time\":");
	uwc_text_decimal(text, record->time, 0, ' ');
	uwc_text_string(text, ",\"pid\":");
	uwc_text_signed(text, record->pid, 0);
	uwc_text_string(text, ",\"tid\":");
	uwc_text_signed(text, record->tid, 0);
	if (record->cpu != UNWCORE_CPU_UNKNOWN) {
		uwc_text_string(text, ",\"cpu\":");
		uwc_text_decimal(text, record->cpu, 0, ' ');
	}
	add_string(text, ",\"comm\":", record->comm);
	add_string(text, ",\"event\":", sample->event->name);
	uwc_text_string(text, ",\"period\":");
	uwc_text_decimal(text, record->period, 0, ' ');
	add_string(text, ",\"skew\":", unwcore_skew_name(sample->skew));
	if (sample->repair != UNWCORE_REPAIR_NONE)
		add_string(text, ",\"repair\":", unwcore_repair_name(sample->repair));
	if (sample->skew != UNWCORE_SKEW_NONE && sample->skid != UNWCORE_SKID_UNKNOWN) {
		uwc_text_string(text, ",\"skid\":");
		uwc_text_decimal(text, sample->skid, 0, ' ');
	}
	add_string(text, ",\"end\":", unwcore_end_name(sample->end));
	uwc_text_string(text, ",\"frames\":[");
	for (size_t i = 0; i < sample->frame_count; i++)
		add_frame(&sample->frames[i], sample->locations[i], text);
	/* Drop the last frame's comma. */
	text->size -= sample->frame_count && !text->out_of_memory;
	uwc_text_string(text, "]}\n");
}

const struct format jsonl_format = { .name = "jsonl", .describe = describe, .render = render };
