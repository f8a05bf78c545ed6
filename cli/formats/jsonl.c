/* SPDX-License-Identifier: MIT */
/* The jsonl format: one JSON object for each sample. */
#include "cli/formats/format.h"

/* A reader that keeps numbers as doubles, as JavaScript does, rounds larger ones. */
#define MAX_EXACT_NUMBER ((UINT64_C(1) << 53) - 1)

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

static void add_field_number(const struct unwcore_field *field, struct uwc_text *text)
{
	bool is_negative = field->kind == UNWCORE_FIELD_SIGNED && field->number > INT64_MAX;
	uint64_t magnitude = is_negative ? -field->number : field->number;

	if (magnitude <= MAX_EXACT_NUMBER) {
		uwc_text_string(text, is_negative ? "-" : "");
		uwc_text_decimal(text, magnitude, 0, ' ');
	} else {
		uwc_text_string(text, is_negative ? "\"-0x" : "\"0x");
		uwc_text_hex(text, magnitude, 0);
		uwc_text_char(text, '"');
	}
}

static void add_field_text(const struct unwcore_field *field, struct uwc_text *text)
{
	struct uwc_text copy = { 0 };

	if (field->byte_count)
		uwc_text_add(&copy, field->bytes, field->byte_count);
	uwc_text_json(text, must_string(&copy));
	uwc_text_free(&copy);
}

static void add_field_bytes(const struct unwcore_field *field, struct uwc_text *text)
{
	const uint8_t *bytes = field->bytes;

	uwc_text_char(text, '[');
	for (size_t i = 0; i < field->byte_count; i++) {
		uwc_text_string(text, i ? "," : "");
		uwc_text_decimal(text, bytes[i], 0, ' ');
	}
	uwc_text_char(text, ']');
}

static void add_fields(const struct unwcore_record *record, struct uwc_text *text)
{
	if (record->data_addr) {
		uwc_text_string(text, ",\"data_addr\":\"0x");
		uwc_text_hex(text, record->data_addr, 0);
		uwc_text_char(text, '"');
	}
	if (record->field_text)
		add_string(text, ",\"field_text\":", record->field_text);
	for (size_t i = 0; i < record->field_count; i++) {
		const struct unwcore_field *field =
			(const void *)((const char *)record->fields + i * record->field_stride);

		add_string(text, i ? "," : ",\"fields\":{", field->name);
		uwc_text_char(text, ':');
		if (field->kind == UNWCORE_FIELD_TEXT)
			add_field_text(field, text);
		else if (field->kind == UNWCORE_FIELD_BYTES)
			add_field_bytes(field, text);
		else
			add_field_number(field, text);
	}
	if (record->field_count)
		uwc_text_char(text, '}');
}

static void render(const struct options *options, const struct uwc_replay_sample *sample,
		   struct uwc_text *text)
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
	if (!options->no_fields)
		add_fields(record, text);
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

const struct format jsonl_format = {
	.name = "jsonl",
	.has_fields = true,
	.describe = describe,
	.render = render,
};
