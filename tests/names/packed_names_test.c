/* SPDX-License-Identifier: MIT */
/* A replay keeps every field of a name for unwcore_replay_get_name(). */
#include "replay/packed_names.h"
#include "tests/support/check.h"

static void names_come_back_whole(void)
{
	const struct unwcore_name names[] = {
		{ .flags = UNWCORE_NAME_INLINED, .symbol = "f", .linkage_name = "_Z1fi" },
		{ .symbol = "g", .file = "g.cc", .line = 7, .linkage_name = "_Z1gv" },
		{ .unnamed = UNWCORE_UNNAMED_STRIPPED },
	};
	struct uwc_text text = { 0 };
	struct unwcore_name name;
	size_t offset = 0;

	uwc_pack_names(NULL, NULL, names, UWC_COUNT(names), &text);

	struct uwc_frame_location location = { .text = text.bytes,
					       .text_size = (uint32_t)text.size };

	CHECK(uwc_unpack_name(&location, &offset, &name) && !name.file);
	CHECK_STR(name.linkage_name, "_Z1fi");
	CHECK(uwc_unpack_name(&location, &offset, &name));
	CHECK_STR(name.file, "g.cc");
	CHECK_STR(name.linkage_name, "_Z1gv");
	CHECK(uwc_unpack_name(&location, &offset, &name) && !name.symbol && !name.linkage_name);
	CHECK_EQ(name.unnamed, UNWCORE_UNNAMED_STRIPPED);
	CHECK(!uwc_unpack_name(&location, &offset, &name));
	uwc_text_free(&text);
}

int main(void)
{
	RUN(names_come_back_whole);
	return check_done();
}
