/* SPDX-License-Identifier: MIT */
/* Turns a recording into a pprof profile: ./a.out perf.data >profile.pb.gz */
#include <err.h>
#include <stdio.h>
#include <unwcore.h>

static int write_piece(void *file, const void *bytes, size_t size)
{
	return fwrite(bytes, 1, size, file) == size && !fflush(file) ? 0 : UNWCORE_E_IO;
}

int main(int argc, char **argv)
{
	struct unwcore_reader_options source = { .size = sizeof(source),
						 .path = argc > 1 ? argv[1] : "perf.data" };
	struct unwcore_profile_options options = { .size = sizeof(options) };
	char problem[UNWCORE_MAX_MESSAGE];
	unwcore_store *store;
	unwcore_profile *profile;
	unwcore_replay *replay;
	int result, written;

	options.naming = UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES;
	if (unwcore_store_new(NULL, &store) < 0 || unwcore_profile_new(&options, &profile) < 0)
		errx(1, "out of memory");
	if (unwcore_replay_open(store, &source, NULL, &replay, problem) < 0)
		errx(1, "%s", problem);
	while ((result = unwcore_replay_next(replay, NULL)) > 0)
		if ((result = unwcore_profile_add(profile, replay)) < 0)
			break;
	/* A damaged recording has still given its intact samples. */
	written = unwcore_profile_write(profile, write_piece, stdout);
	if (result < 0 || written < 0)
		errx(1, "%s", unwcore_strerror(result < 0 ? result : written));
	unwcore_replay_close(replay);
	unwcore_profile_free(profile);
	unwcore_store_free(store);
	return 0;
}
