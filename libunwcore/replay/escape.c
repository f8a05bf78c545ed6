/* SPDX-License-Identifier: MIT */
/* Decodes UTF-8, and escapes what could harm a terminal or a parser. */
#include "replay/escape.h"

#define NOT_UTF8 UINT32_MAX

/* Returns the first character of a C string and sets its length. A bad byte is NOT_UTF8. */
static uint32_t decode(const char *string, size_t *length)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)string;

	*length = 1;
	if (bytes[0] < 0x80)
		return bytes[0];
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
		return NOT_UTF8;

	size_t count = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
	uint32_t code = bytes[0] & (0x7fU >> count);

	for (size_t i = 1; i < count; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return NOT_UTF8;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < least[count] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return NOT_UTF8;
	*length = count;
	return code;
}

/* False for controls, line separators, direction overrides and characters that XML forbids. */
static bool is_harmless(uint32_t code)
{
	return code >= 0x20 && !(code >= 0x7f && code <= 0x9f) &&
	       !(code >= 0x2028 && code <= 0x202e) && !(code >= 0x2066 && code <= 0x2069) &&
	       code != 0xfffe && code != 0xffff && code != NOT_UTF8;
}

/* Appends printable ASCII from `name`, up to either stop character. Returns the rest. */
static const char *add_ascii(struct uwc_text *text, const char *name, char stop, char other_stop)
{
	const char *end = name;

	while ((unsigned char)(*end - ' ') < 0x7f - ' ' && *end != stop && *end != other_stop)
		end++;
	uwc_text_add(text, name, (size_t)(end - name));
	return end;
}

void uwc_text_escaped(struct uwc_text *text, const char *name)
{
	for (size_t length; *(name = add_ascii(text, name, 0, 0)); name += length) {
		if (is_harmless(decode(name, &length))) {
			uwc_text_add(text, name, length);
			continue;
		}
		for (size_t i = 0; i < length; i++)
			uwc_text_printf(text, "\\x%02x", (unsigned char)name[i]);
	}
}

void uwc_text_frame_name(struct uwc_text *text, const char *name)
{
	size_t start = text->size;

	uwc_text_escaped(text, name);
	if (text->out_of_memory)
		return;

	char *end = text->bytes + text->size;

	for (char *at = text->bytes + start; (at = memchr(at, ';', (size_t)(end - at)));)
		*at = ':';
}

void uwc_text_json(struct uwc_text *text, const char *name)
{
	uwc_text_char(text, '"');
	for (size_t length; *(name = add_ascii(text, name, '"', '\\')); name += length) {
		uint32_t code = decode(name, &length);

		if (code == '"' || code == '\\')
			uwc_text_char(text, '\\');
		if (is_harmless(code))
			uwc_text_add(text, name, length);
		else
			uwc_text_printf(text, "\\u%04x", code == NOT_UTF8 ? 0xfffd : code);
	}
	uwc_text_char(text, '"');
}

void uwc_text_xml(struct uwc_text *text, const char *bytes, size_t size)
{
	static const char *const entities[] = { ['<'] = "&lt;", ['>'] = "&gt;", ['&'] = "&amp;" };

	for (size_t i = 0; i < size; i++) {
		unsigned char byte = bytes[i];

		if (byte < UWC_COUNT(entities) && entities[byte])
			uwc_text_string(text, entities[byte]);
		else
			uwc_text_char(text, bytes[i]);
	}
}
