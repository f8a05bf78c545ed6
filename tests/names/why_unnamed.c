/* SPDX-License-Identifier: MIT */
/*
 * For unnamed_test.py: prints a line for the leaf of each sample of a recording, with its symbol,
 * its linkage name and why it has no name. A replay and unwcore_symbolize() have to agree on them.
 */
#include "tests/support/check.h"
#include "unwcore.h"

static const char *text_of(const char *text)
{
	return text ? text : "";
}

static void print_leaf(unwcore_replay *replay, const struct unwcore_finished_sample *sample)
{
	struct unwcore_naming_options options = { .size = sizeof(options),
						  .time = sample->record->time };
	struct unwcore_name replayed = { .size = sizeof(replayed) };
	struct unwcore_name direct = { .size = sizeof(direct) };
	unwcore_names *names;

	REQUIRE(unwcore_replay_get_name(replay, 0, 0, &replayed) == 1);
	REQUIRE(unwcore_symbolize(sample->frames, 1, sample->stride, &options, &names) == 0);
	REQUIRE(unwcore_names_get(names, 0, 0, &direct) == 0);
	REQUIRE(replayed.unnamed == direct.unnamed);
	REQUIRE(strcmp(text_of(replayed.linkage_name), text_of(direct.linkage_name)) == 0);
	printf("%s\t%s\t%s\n", text_of(replayed.symbol), text_of(replayed.linkage_name),
	       unwcore_unnamed_name(replayed.unnamed));
	unwcore_names_free(names);
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 3);

	struct unwcore_store_options files = { .size = sizeof(files), .sysroot = argv[1] };
	struct unwcore_reader_options source = { .size = sizeof(source), .path = argv[2] };
	struct unwcore_replay_options options = { .size = sizeof(options) };
	struct unwcore_finished_sample sample = { .size = sizeof(sample) };
	unwcore_replay *replay;
	unwcore_store *store;
	int result;

	REQUIRE(unwcore_store_new(&files, &store) == 0);
	REQUIRE(unwcore_replay_open(store, &source, &options, &replay, NULL) == 0);
	while ((result = unwcore_replay_next(replay, &sample)) > 0)
		print_leaf(replay, &sample);
	unwcore_replay_close(replay);
	unwcore_store_free(store);
	return result == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
