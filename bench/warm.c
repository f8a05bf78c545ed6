// SPDX-License-Identifier: MIT
// warm RECORDING [SYSROOT]: times unwcore_unwind() and libunwind on the same samples, caches warm.
// Prints the nanoseconds for a frame of unwcore_unwind_many(), then those for a sample and for a
// frame of the other two, then their ratio by frame.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli/verify/libunwind.h"

#define SKIPPED_SAMPLES 1000 /* a program's start is not typical of it */
#define SAMPLES_MAX 1000
#define FRAMES_MAX 4096
#define REGS_MAX 64
#define GROUP 32
#define PASSES_MIN 5
#define NANOSECONDS_MIN 2e8

struct copy {
	struct unwcore_sample sample;
	unwcore_space *space;
	uint64_t regs[REGS_MAX];
	void *stack;
};

struct bench {
	struct copy copies[SAMPLES_MAX];
	size_t count;
	unwcore_worker *worker;
	struct libunwind *libunwind;
	struct unwcore_frame frames[GROUP][FRAMES_MAX + 1]; /* staggered in the CPU's cache */
	uint64_t ips[FRAMES_MAX];
};

struct speed {
	double sample_ns, frame_ns;
};

static int check(int result)
{
	if (result < 0) {
		fprintf(stderr, "warm: %s\n", unwcore_strerror(result));
		exit(EXIT_FAILURE);
	}
	return result;
}

static void *check_memory(void *block)
{
	check(block ? 0 : UNWCORE_E_NO_MEMORY);
	return block;
}

static void release(struct copy *copy)
{
	unwcore_space_unref(copy->space);
	free(copy->stack);
}

/* Keep only the user part, since libunwind sees no more. */
static void keep(struct copy *copy, unwcore_space *space, const struct unwcore_sample *sample)
{
	release(copy);
	copy->space = unwcore_space_ref(space);
	copy->stack = check_memory(malloc(sample->stack_size));
	memcpy(copy->stack, sample->stack, sample->stack_size);
	for (unsigned i = 0; i < REGS_MAX; i++)
		copy->regs[i] = sample->reg_mask >> i & 1 ? sample->regs[i] : 0;
	copy->sample = (struct unwcore_sample){
		.size = sizeof(*sample),
		.arch = sample->arch,
		.flags = sample->flags & ~UNWCORE_SAMPLE_KERNEL,
		.skew = sample->skew,
		.regs = copy->regs,
		.reg_mask = sample->reg_mask,
		.stack = copy->stack,
		.stack_size = sample->stack_size,
		.time = sample->time,
	};
}

static void load(struct bench *bench, unwcore_store *store, const char *path)
{
	struct unwcore_reader_options options = { .size = sizeof(options), .path = path };
	unwcore_reader *reader;
	unwcore_batch *batch;
	size_t seen = 0;

	check(unwcore_reader_open(store, &options, &reader, NULL));
	while (seen < SKIPPED_SAMPLES + SAMPLES_MAX && check(unwcore_reader_next(reader, &batch))) {
		for (size_t i = 0; i < unwcore_batch_count(batch); i++) {
			struct unwcore_record record = { .size = sizeof(record) };
			struct unwcore_sample sample = { .size = sizeof(sample) };

			check(unwcore_batch_get(batch, i, &record, &sample));
			if (sample.stack_size && seen < SKIPPED_SAMPLES + SAMPLES_MAX)
				keep(&bench->copies[seen++ % SAMPLES_MAX], record.space, &sample);
		}
		unwcore_batch_free(batch);
	}
	unwcore_reader_close(reader);
	bench->count = seen < SAMPLES_MAX ? seen : SAMPLES_MAX;
	check(seen ? 0 : UNWCORE_E_NOT_FOUND);
}

static size_t with_unwcore(struct bench *bench, const struct copy *copy)
{
	struct unwcore_result result = { .size = sizeof(result) };

	check(unwcore_unwind(bench->worker, copy->space, &copy->sample, bench->frames[0],
			     FRAMES_MAX, sizeof(struct unwcore_frame), &result));
	return result.frame_count;
}

/* At every GROUP-th sample, unwinds it and those after it. */
static size_t with_many(struct bench *bench, const struct copy *copy)
{
	size_t first = (size_t)(copy - bench->copies), count = 0, frames = 0;
	struct unwcore_request requests[GROUP];
	struct unwcore_result results[GROUP];

	for (; first % GROUP == 0 && count < GROUP && first + count < bench->count; count++) {
		results[count].size = sizeof(results[count]);
		requests[count] = (struct unwcore_request){ .space = copy[count].space,
							    .sample = &copy[count].sample,
							    .frames = bench->frames[count],
							    .result = &results[count],
							    .capacity = FRAMES_MAX };
	}
	check(unwcore_unwind_many(bench->worker, requests, count, sizeof(*requests),
				  sizeof(struct unwcore_frame)));
	while (count--)
		frames += results[count].frame_count;
	return frames;
}

static size_t with_libunwind(struct bench *bench, const struct copy *copy)
{
	struct libunwind_chain chain = { .ips = bench->ips, .capacity = FRAMES_MAX };

	if (libunwind_accepts(&copy->sample))
		check(libunwind_unwind(bench->libunwind, copy->space, &copy->sample, &chain));
	return chain.count;
}

static double cpu_nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* The fastest of several passes over the samples; the first one warms the caches. */
static struct speed measure(struct bench *bench,
			    size_t (*unwind)(struct bench *, const struct copy *))
{
	double total = 0, best = 0;
	size_t frames = 0;

	for (int pass = 0; pass < PASSES_MIN || total < NANOSECONDS_MIN; pass++) {
		double start = cpu_nanoseconds();

		frames = 0;
		for (size_t i = 0; i < bench->count; i++)
			frames += unwind(bench, &bench->copies[i]);

		double elapsed = cpu_nanoseconds() - start;

		total += elapsed;
		if (!pass || elapsed < best)
			best = elapsed;
	}
	return (struct speed){ best / (double)bench->count, frames ? best / (double)frames : 0 };
}

int main(int argc, char **argv)
{
	static struct bench bench;
	struct unwcore_store_options options = { .size = sizeof(options) };
	unwcore_store *store;

	if (argc < 2 || argc > 3) {
		fputs("Usage: warm RECORDING [SYSROOT]\n", stderr);
		return 2;
	}
	options.sysroot = argv[2];
	check(unwcore_store_new(&options, &store));
	check(unwcore_worker_new(store, NULL, &bench.worker));
	load(&bench, store, argv[1]);

	struct speed ours = measure(&bench, with_unwcore);

	printf("%.1f %.0f %.1f ", measure(&bench, with_many).frame_ns, ours.sample_ns,
	       ours.frame_ns);
	if (libunwind_accepts(&bench.copies[0].sample)) {
		bench.libunwind = check_memory(libunwind_new());

		struct speed theirs = measure(&bench, with_libunwind);

		printf("%.0f %.1f %.1f\n", theirs.sample_ns, theirs.frame_ns,
		       theirs.frame_ns / ours.frame_ns);
	} else {
		puts("- - -");
	}
	libunwind_free(bench.libunwind);
	for (size_t i = 0; i < bench.count; i++)
		release(&bench.copies[i]);
	unwcore_worker_free(bench.worker);
	unwcore_store_free(store);
	return EXIT_SUCCESS;
}
