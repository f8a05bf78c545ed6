/* SPDX-License-Identifier: MIT */
/*
 * Unwinds one raw x86_64 sample of a program that has a single mapping.
 *
 *   cc unwind_raw.c $(pkg-config --cflags --libs libunwcore)
 *   ./a.out PROGRAM START END FILE-OFFSET RIP RSP <stack-bytes
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unwcore.h>

static void must(int result)
{
	if (result < 0) {
		fprintf(stderr, "%s\n", unwcore_strerror(result));
		exit(1);
	}
}

int main(int argc, char **argv)
{
	if (argc != 7) {
		fputs("usage: a.out PROGRAM START END FILE-OFFSET RIP RSP <stack-bytes\n", stderr);
		return 2;
	}

	static char stack[65536];
	uint64_t regs[] = { [UNWCORE_X86_64_RIP] = strtoull(argv[5], NULL, 0),
			    [UNWCORE_X86_64_RSP] = strtoull(argv[6], NULL, 0) };
	struct unwcore_sample sample = {
		.size = sizeof(sample),
		.arch = UNWCORE_ARCH_X86_64,
		.regs = regs,
		.reg_mask = 1 << UNWCORE_X86_64_RIP | 1 << UNWCORE_X86_64_RSP,
		.stack = stack,
		.stack_size = fread(stack, 1, sizeof(stack), stdin),
	};
	struct unwcore_module_id id = { .size = sizeof(id), .path = argv[1] };
	struct unwcore_mapping mapping = { .start = strtoull(argv[2], NULL, 0),
					   .end = strtoull(argv[3], NULL, 0),
					   .file_offset = strtoull(argv[4], NULL, 0) };
	struct unwcore_result result = { .size = sizeof(result) };
	struct unwcore_frame frames[128];
	unwcore_store *store;
	unwcore_space *space;
	unwcore_worker *worker;

	must(unwcore_store_new(NULL, &store));
	must(unwcore_store_get_module(store, &id, &mapping.module));
	must(unwcore_space_new(&mapping, 1, sizeof(mapping), &space));
	must(unwcore_worker_new(store, NULL, &worker));
	must(unwcore_unwind(worker, space, &sample, frames, 128, sizeof(frames[0]), &result));
	for (uint32_t i = 0; i < result.frame_count; i++)
		printf("%#" PRIx64 " %s\n", frames[i].ip, unwcore_method_name(frames[i].method));
	puts(unwcore_end_name(result.end));

	unwcore_worker_free(worker);
	unwcore_space_unref(space);
	unwcore_store_free(store);
	return 0;
}
