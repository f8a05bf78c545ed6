/* SPDX-License-Identifier: MIT */
/* Each name is a header, followed by its symbol and its file as C strings, where it has them. */
#include "replay/packed_names.h"

struct packed_name {
	uint64_t start;
	uint32_t line;
	uint16_t flags;
	bool has_symbol;
	bool has_file;
};

void uwc_pack_names(void *context, const struct uwc_frame_location *location,
		    const struct unwcore_name *names, size_t count, struct uwc_text *text)
{
	(void)context;
	(void)location;
	for (const struct unwcore_name *name = names; name < names + count; name++) {
		struct packed_name packed = { name->start, name->line, name->flags, name->symbol,
					      name->file };

		uwc_text_add(text, &packed, sizeof(packed));
		if (name->symbol)
			uwc_text_add(text, name->symbol, strlen(name->symbol) + 1);
		if (name->file)
			uwc_text_add(text, name->file, strlen(name->file) + 1);
	}
}

static const char *take_string(const struct uwc_frame_location *location, size_t *offset)
{
	const char *string = location->text + *offset;

	*offset += strlen(string) + 1;
	return string;
}

bool uwc_unpack_name(const struct uwc_frame_location *location, size_t *offset,
		     struct unwcore_name *name)
{
	const struct uwc_location_lifetime *lifetime = location->lifetime;
	struct packed_name packed;

	if (*offset == location->text_size)
		return false;
	memcpy(&packed, location->text + *offset, sizeof(packed));
	*offset += sizeof(packed);
	*name = (struct unwcore_name){ .size = sizeof(*name),
				       .flags = packed.flags,
				       .line = packed.line,
				       .start = packed.start,
				       .first_time = lifetime ? lifetime->first_time : 0,
				       .last_time = lifetime ? lifetime->last_time : UINT64_MAX };
	name->symbol = packed.has_symbol ? take_string(location, offset) : NULL;
	name->file = packed.has_file ? take_string(location, offset) : NULL;
	return true;
}
