/* SPDX-License-Identifier: MIT */
/* Parses the list's old form, of plain fields, and its new one, of protocol buffers. */
#include "input/perfdata/simpleperf/file_list.h"

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_FIXED64 = 1,
	WIRE_BYTES = 2,
	WIRE_FIXED32 = 5
};

enum file_tag {
	FILE_PATH = 1,
	FILE_TYPE = 2,
	FILE_CODE_VADDR = 3,
	FILE_SYMBOL = 4,
	FILE_OF_ELF = 6,
	FILE_OF_KERNEL_MODULE = 7,
	/* In the messages of those two. */
	FILE_CODE_OFFSET = 1
};

enum symbol_tag {
	SYMBOL_START = 1,
	SYMBOL_SIZE = 2,
	SYMBOL_NAME = 3
};

struct message_field {
	uint64_t tag;
	uint64_t number;
	struct uwc_cursor bytes;
};

static struct uwc_cursor take_part(struct uwc_cursor *cursor, uint64_t size)
{
	const uint8_t *bytes = uwc_take(cursor, size);

	return uwc_cursor_over(bytes, bytes ? size : 0, cursor->big_endian);
}

static struct uwc_cursor take_string(struct uwc_cursor *cursor)
{
	struct uwc_cursor text = take_part(cursor, strnlen((const char *)cursor->at, cursor->left));

	uwc_take_u8(cursor);
	return text;
}

/* False if out of memory. */
static bool parse_old_form(struct uwc_cursor *entry, struct uwc_listed_file *file)
{
	file->path = take_string(entry);
	file->type = uwc_take_u32(entry);
	file->code_vaddr = uwc_take_u64(entry);
	for (uint32_t left = uwc_take_u32(entry); left > 0 && !entry->failed; left--) {
		struct uwc_listed_symbol symbol = { .start = uwc_take_u64(entry) };

		symbol.size = uwc_take_u32(entry);
		symbol.name = take_string(entry);
		if (!UWC_ARRAY_ADD(NULL, file->symbols, symbol))
			return false;
	}
	if (file->type != UWC_LISTED_DEX && entry->left)
		file->code_offset = uwc_take_u64(entry);
	return true;
}

/* False at the end of the message, or where it is damaged. */
static bool take_field(struct uwc_cursor *message, struct message_field *field)
{
	if (message->left == 0)
		return false;

	uint64_t key = uwc_take_leb128(message, false);

	*field = (struct message_field){ .tag = key >> 3 };
	if (key % 8 == WIRE_VARINT)
		field->number = uwc_take_leb128(message, false);
	else if (key % 8 == WIRE_BYTES)
		field->bytes = take_part(message, uwc_take_leb128(message, false));
	else if (key % 8 == WIRE_FIXED64)
		field->number = uwc_take_u64(message);
	else if (key % 8 == WIRE_FIXED32)
		field->number = uwc_take_u32(message);
	else
		message->failed = true;
	return !message->failed;
}

/* A field that is 0 or empty is left out of its message. */
static struct message_field find_field(struct uwc_cursor message, uint64_t tag)
{
	struct message_field field;

	while (take_field(&message, &field))
		if (field.tag == tag)
			return field;
	return (struct message_field){ 0 };
}

static struct uwc_listed_symbol parse_symbol(struct uwc_cursor message)
{
	return (struct uwc_listed_symbol){ .start = find_field(message, SYMBOL_START).number,
					   .size = find_field(message, SYMBOL_SIZE).number,
					   .name = find_field(message, SYMBOL_NAME).bytes };
}

/* False if out of memory. */
static bool parse_new_form(struct uwc_cursor *entry, struct uwc_listed_file *file)
{
	struct message_field field;

	while (take_field(entry, &field)) {
		if (field.tag == FILE_PATH)
			file->path = field.bytes;
		else if (field.tag == FILE_TYPE)
			file->type = field.number;
		else if (field.tag == FILE_CODE_VADDR)
			file->code_vaddr = field.number;
		else if (field.tag == FILE_OF_ELF || field.tag == FILE_OF_KERNEL_MODULE)
			file->code_offset = find_field(field.bytes, FILE_CODE_OFFSET).number;
		else if (field.tag == FILE_SYMBOL &&
			 !UWC_ARRAY_ADD(NULL, file->symbols, parse_symbol(field.bytes)))
			return false;
	}
	return true;
}

int uwc_file_list_next(struct uwc_cursor *list, uint32_t feature_id, struct uwc_listed_file *file)
{
	if (list->left == 0)
		return 0;

	struct uwc_cursor entry = take_part(list, uwc_take_u32(list));

	if (list->failed)
		return UNWCORE_E_DAMAGED;
	*file = (struct uwc_listed_file){ .code_offset = UWC_UNKNOWN_OFFSET,
					  .symbols = file->symbols };
	file->symbols.count = 0;
	if (!(feature_id == UWC_FEATURE_SIMPLEPERF_OLD_FILES ? parse_old_form(&entry, file)
							     : parse_new_form(&entry, file)))
		return UNWCORE_E_NO_MEMORY;
	return entry.failed || !file->path.left ? UNWCORE_E_DAMAGED : 1;
}
