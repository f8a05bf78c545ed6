/* SPDX-License-Identifier: MIT */
/*
 * Reads the list of fields in a format file. libtraceevent could, but its parser crashes on
 * damaged lines, so it is only given lines that were written from this list.
 */
#include "input/perfdata/tracepoints/format.h"

#include <stdlib.h>

#define PRINT_LABEL "\nprint fmt: "

/* The number after a label such as "size:", or ULONG_MAX. */
static unsigned long number_after(const char *text, const char *label)
{
	const char *found = strstr(text, label);

	return found ? strtoul(found + strlen(label), NULL, 10) : (unsigned long)-1;
}

/* Cuts a declaration such as "char comm[16]" down to its type, and returns the name or NULL. */
static const char *split_declaration(char *text, struct uwc_trace_field *field, size_t *length)
{
	char *end = text + strlen(text);

	if (end > text && end[-1] == ']' && strchr(text, '[')) {
		end = strchr(text, '[');
		field->shape = UWC_SHAPE_ARRAY;
		field->length = strtoul(end + 1, NULL, 0);
	}

	char *name = end;

	while (name > text && strchr(UWC_WORD_CHARACTERS, name[-1]))
		name--;
	if (name == text || name == end)
		return NULL;
	field->is_address =
		memchr(text, '*', name - text) || strstr(text, "unsigned long ") == text;
	name[-1] = '\0';
	*length = end - name;
	return name;
}

/* Takes what follows the label in "field:char comm[16]; offset:8; size:16; signed:0;". */
static int parse_field(char *text, struct uwc_trace_field *field, struct uwc_arena *arena)
{
	char *end = strchrnul(text, ';');
	unsigned long offset = number_after(end, "offset:");
	unsigned long size = number_after(end, "size:");
	size_t length;

	*field = (struct uwc_trace_field){ .offset = offset,
					   .size = size,
					   .is_signed = number_after(end, "signed:") == 1 };
	*end = '\0';

	const char *name = split_declaration(text, field, &length);

	if (!name || offset > UINT16_MAX || size > UINT16_MAX)
		return UNWCORE_E_FORMAT;
	if (strstr(text, "__data_loc"))
		field->shape = UWC_SHAPE_DATA_LOC;
	else if (strstr(text, "__rel_loc"))
		field->shape = UWC_SHAPE_REL_LOC;
	else if (size == 0)
		field->shape = UWC_SHAPE_ARRAY;
	if (uwc_trace_field_is_dynamic(field) && size != sizeof(uint32_t))
		return UNWCORE_E_FORMAT;
	field->is_char = strstr(text, "char") && !strstr(text, "unsigned") && !field->is_address;
	field->name = uwc_arena_string(arena, name, length);
	return field->name ? 0 : UNWCORE_E_NO_MEMORY;
}

int uwc_trace_format_parse(struct uwc_trace_format *format, const struct uwc_format_file *source,
			   struct uwc_arena *arena)
{
	struct uwc_trace_field fields[UWC_MAX_TRACE_FIELDS];
	struct uwc_tracing_file rest = source->file;
	const char *end = rest.text + rest.size;
	const char *print = memmem(rest.text, rest.size, PRINT_LABEL, strlen(PRINT_LABEL));
	char line[512];

	*format = (struct uwc_trace_format){ .id = source->id };
	if (!print || source->id > UINT16_MAX || rest.size > UWC_MAX_FORMAT_BYTES)
		return UNWCORE_E_FORMAT;
	for (rest.size = print - rest.text; uwc_take_line(&rest, line, sizeof(line));) {
		char *label = strstr(line, "field:");

		if (!line[0] && !format->common_count)
			format->common_count = format->field_count;
		if (!label)
			continue;
		if (format->field_count == UWC_MAX_TRACE_FIELDS)
			return UNWCORE_E_FORMAT;

		int error = parse_field(label + strlen("field:"), &fields[format->field_count++],
					arena);

		if (error)
			return error;
	}
	print += strlen(PRINT_LABEL);
	while (end > print && end[-1] == '\n')
		end--;
	format->print = uwc_arena_string(arena, print, end - print);
	format->fields = uwc_arena_copy(arena, fields, format->field_count * sizeof(fields[0]));
	return format->print && format->fields ? 0 : UNWCORE_E_NO_MEMORY;
}

static struct uwc_cursor part_of(struct uwc_cursor raw, size_t offset, size_t size)
{
	uwc_take(&raw, offset);
	raw.at = uwc_take(&raw, size);
	raw.left = raw.failed ? 0 : size;
	return raw;
}

static bool is_integer(const struct uwc_trace_field *field)
{
	return field->shape == UWC_SHAPE_SCALAR &&
	       (field->size == 1 || field->size == 2 || field->size == 4 || field->size == 8);
}

static uint64_t take_integer(struct uwc_cursor *bytes, const struct uwc_trace_field *field)
{
	switch (field->size) {
	case sizeof(uint8_t):
		return field->is_signed ? (uint64_t)uwc_sign_extend(uwc_take_u8(bytes), 8)
					: uwc_take_u8(bytes);
	case sizeof(uint16_t):
		return field->is_signed ? (uint64_t)(int16_t)uwc_take_u16(bytes)
					: uwc_take_u16(bytes);
	case sizeof(uint32_t):
		return field->is_signed ? (uint64_t)(int32_t)uwc_take_u32(bytes)
					: uwc_take_u32(bytes);
	default:
		return uwc_take_u64(bytes);
	}
}

bool uwc_trace_field_read(const struct uwc_trace_field *field, struct uwc_cursor raw,
			  struct unwcore_field *value)
{
	struct uwc_cursor bytes =
		part_of(raw, field->offset, field->size ? field->size : raw.left - field->offset);

	*value = (struct unwcore_field){ .name = field->name };
	if (is_integer(field)) {
		value->kind = field->is_signed ? UNWCORE_FIELD_SIGNED : UNWCORE_FIELD_UNSIGNED;
		value->number = take_integer(&bytes, field);
		return !bytes.failed;
	}
	if (uwc_trace_field_is_dynamic(field) && !bytes.failed) {
		uint32_t location = uwc_take_u32(&bytes);
		size_t base = field->shape == UWC_SHAPE_REL_LOC ? field->offset + field->size : 0;

		bytes = part_of(raw, base + (location & UINT16_MAX), location >> 16);
	}
	if (bytes.failed)
		return false;
	value->kind = field->is_char ? UNWCORE_FIELD_TEXT : UNWCORE_FIELD_BYTES;
	value->bytes = bytes.at;
	value->byte_count = field->is_char ? strnlen(value->bytes, bytes.left) : bytes.left;
	return true;
}
