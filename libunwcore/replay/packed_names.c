/* SPDX-License-Identifier: MIT */
/* Each name is a header, followed by those of its strings that it has. */
#include "replay/packed_names.h"

#include "names/names.h"

struct packed_name {
	uint64_t start;
	uint32_t line;
	uint8_t flags;
	uint8_t unnamed;
	uint8_t strings; /* a bit for each that follows: the symbol, the file, the linkage name */
};

void uwc_pack_names(void *context, const struct uwc_frame_location *location,
		    const struct unwcore_name *names, size_t count, struct uwc_text *text)
{
	(void)context;
	(void)location;
	for (const struct unwcore_name *name = names; name < names + count; name++) {
		const char *strings[] = { name->symbol, name->file, name->linkage_name };
		struct packed_name packed = { name->start, name->line,
					      name->flags & ~UWC_NAME_ARTIFICIAL,
					      .unnamed = name->unnamed };

		for (size_t i = 0; i < UWC_COUNT(strings); i++)
			packed.strings |= (strings[i] != NULL) << i;
		uwc_text_add(text, &packed, sizeof(packed));
		for (size_t i = 0; i < UWC_COUNT(strings); i++)
			if (strings[i])
				uwc_text_add(text, strings[i], strlen(strings[i]) + 1);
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
				       .unnamed = packed.unnamed,
				       .start = packed.start,
				       .first_time = lifetime ? lifetime->first_time : 0,
				       .last_time = lifetime ? lifetime->last_time : UINT64_MAX };

	const char **strings[] = { &name->symbol, &name->file, &name->linkage_name };

	for (size_t i = 0; i < UWC_COUNT(strings); i++)
		if (packed.strings >> i & 1)
			*strings[i] = take_string(location, offset);
	return true;
}
