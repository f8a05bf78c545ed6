/* SPDX-License-Identifier: MIT */
/* Identity, supplied files, the budget, and files that change while in use. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/array.h"
#include "tests/store/fixture.h"

#define CHURN_MODULES 40
#define CHURN_THREADS 4

static void one_build_id_is_loaded_once(void)
{
	begin((struct unwcore_store_options){ 0 });
	write_copy(0, frames_id);

	unwcore_module *first = get_module(store, frames_path(), frames_id);

	CHECK(get_module(store, frames_path(), frames_id) == first);
	CHECK_EQ(counters().loads, 0);
	CHECK_EQ(end_in(first), UNWCORE_END_COMPLETE);

	uint64_t compiled = counters().rule_misses;

	CHECK_EQ(end_in(get_module(store, path_of(0), frames_id)), UNWCORE_END_COMPLETE);
	CHECK_EQ(end_in(get_module(store, path_of(0), NULL)), UNWCORE_END_COMPLETE);
	CHECK_EQ(counters().modules, 3);
	CHECK_EQ(counters().loads, 1);
	CHECK_EQ(counters().rule_misses, compiled);
	CHECK(counters().rule_hits > 0);
	end();
}

static void every_number_of_an_identity_tells_modules_apart(void)
{
	const struct unwcore_module_id ids[] = {
		{ 0 },
		{ .pid = 1 },
		{ .anchor_addr = 1 },
		{ .inode = 1 },
		{ .inode_generation = 1 },
		{ .recording_end = 1 },
		{ .kernel_end = 1 },
	};

	begin_without_host((struct unwcore_store_options){ 0 });
	for (size_t i = 0; i < 2 * UWC_COUNT(ids); i++) {
		struct unwcore_module_id id = ids[i / 2];
		unwcore_module *module;

		id.size = sizeof(id);
		id.kind = UNWCORE_MODULE_KERNEL;
		CHECK_EQ(unwcore_store_get_module(store, &id, &module), 0);
		CHECK_EQ(counters().modules, i / 2 + 1);
	}
	end();
}

static void another_build_is_refused(void)
{
	const uint8_t other[sizeof(frames_id)] = { 9 };
	struct unwcore_file file = { sizeof(file), .path = frames_path(),
				     .release = count_release };

	begin((struct unwcore_store_options){ 0 });

	unwcore_module *module = get_module(store, frames_path(), other);

	CHECK_EQ(end_in(module), UNWCORE_END_NO_BINARY);
	CHECK_EQ(status_of(module), UNWCORE_E_MISMATCH);
	CHECK_EQ(unwcore_module_supply(module, UNWCORE_ROLE_BINARY, &file), UNWCORE_E_MISMATCH);
	end();
	CHECK_EQ(releases, 0);
}

static void a_file_may_be_supplied_late_in_any_form(void)
{
	static struct image image;

	read_frames(&image, frames_id);
	for (uint32_t kind = UNWCORE_FILE_PATH; kind <= UNWCORE_FILE_BYTES; kind++) {
		int fd = open(frames_path(), O_RDONLY);
		struct unwcore_file file = {
			.size = sizeof(file),
			.kind = kind,
			.path = kind == UNWCORE_FILE_PATH ? frames_path() : NULL,
			.bytes = image.bytes,
			.byte_count = image.size,
			.fd = fd,
			.release = count_release,
		};

		begin((struct unwcore_store_options){ .flags = UNWCORE_STORE_NO_HOST_FILES });

		unwcore_module *used = get_module(store, "/nowhere/lib.so", frames_id);
		unwcore_module *bare = get_module(store, NULL, frames_id);

		CHECK_EQ(end_in(used), UNWCORE_END_NO_BINARY);
		CHECK_EQ(status_of(used), UNWCORE_E_NOT_FOUND);
		CHECK_EQ(unwcore_module_supply(bare, UNWCORE_ROLE_BINARY, &file), 0);
		CHECK_EQ(end_in(used), UNWCORE_END_COMPLETE);
		CHECK_EQ(status_of(used), 0);
		CHECK_EQ(releases, 0);
		CHECK_EQ(unwcore_module_supply(bare, UNWCORE_ROLE_BINARY, &file), 0);
		CHECK_EQ(releases, 1);
		end();
		CHECK_EQ(releases, 2);
		CHECK_EQ(close(fd), 0);
	}
}

static int find_when_ready(void *ready, const struct unwcore_module_id *id, uint32_t role,
			   struct unwcore_file *file)
{
	if (!*(bool *)ready || role != UNWCORE_ROLE_BINARY || id->build_id[0] != frames_id[0])
		return UNWCORE_E_NOT_FOUND;
	file->path = frames_path();
	file->release = count_release;
	return 0;
}

static void the_finder_is_asked_again_on_request(void)
{
	bool ready = false;

	begin((struct unwcore_store_options){ .find = find_when_ready, .context = &ready });

	unwcore_module *module = get_module(store, NULL, frames_id);

	CHECK_EQ(end_in(module), UNWCORE_END_NO_BINARY);
	ready = true;
	CHECK_EQ(end_in(module), UNWCORE_END_NO_BINARY);
	unwcore_module_retry(module);
	CHECK_EQ(end_in(module), UNWCORE_END_COMPLETE);
	end();
	CHECK_EQ(releases, 1);
}

static void a_file_that_shrinks_or_changes_does_no_harm(void)
{
	const uint8_t other[sizeof(frames_id)] = { 9 };

	for (off_t size = 0; size < 10000; size += 500) {
		begin((struct unwcore_store_options){ .max_open_files = 1 });
		write_copy(0, frames_id);

		unwcore_module *module = get_module(store, path_of(0), NULL);

		CHECK_EQ(status_of(module), 0);
		CHECK_EQ(truncate(path_of(0), size), 0);
		CHECK(end_in(module) != UNWCORE_END_COMPLETE || size > TEXT_FILE_OFF);

		write_copy(0, other);
		write_copy(1, (uint8_t[sizeof(frames_id)]){ 8 });
		CHECK_EQ(status_of(get_module(store, path_of(1), NULL)), 0);
		CHECK_EQ(unwcore_module_read(module, 0, &size, 0), UNWCORE_E_NOT_FOUND);
		CHECK_EQ(status_of(module), UNWCORE_E_MISMATCH);
		end();
	}
}

static void note_warning(void *last, uint32_t level, const char *message)
{
	if (level == UNWCORE_LOG_WARNING)
		snprintf(last, UNWCORE_MAX_MESSAGE, "%s", message);
}

/* Spoils the note of the file's build-id, and adds a tail so that copies differ in size. */
static void write_copy_without_id(int number, size_t tail_size)
{
	static struct image image;
	FILE *file = fopen(path_of(number), "wb");

	read_frames(&image, frames_id);
	memset(memmem(image.bytes, image.size, "GNU", sizeof("GNU")), 'x', 1);
	REQUIRE(file && fwrite(image.bytes, image.size, 1, file) == 1 &&
		fwrite(image.bytes, 1, tail_size, file) == tail_size && fclose(file) == 0);
}

static void a_file_without_an_id_that_changes_while_evicted_is_refused(void)
{
	char warning[UNWCORE_MAX_MESSAGE] = "";
	uint8_t byte;

	begin((struct unwcore_store_options){
		.max_open_files = 1, .log = note_warning, .context = warning });
	write_copy_without_id(0, 0);
	write_copy(1, frames_id);

	unwcore_module *module = get_module(store, path_of(0), NULL);
	unwcore_module *rival = get_module(store, path_of(1), NULL);

	for (int turn = 0; turn < 2; turn++) {
		CHECK_EQ(unwcore_module_read(module, 0, &byte, 1), 1);
		CHECK_EQ(unwcore_module_read(rival, 0, &byte, 1), 1);
	}
	CHECK_STR(warning, "");
	write_copy_without_id(0, 1);
	CHECK_EQ(unwcore_module_read(module, 0, &byte, 1), UNWCORE_E_NOT_FOUND);
	CHECK_EQ(status_of(module), UNWCORE_E_MISMATCH);
	CHECK(strstr(warning, path_of(0)));
	end();
}

static void a_change_that_no_read_has_seen_is_named_at_the_end(void)
{
	char warning[UNWCORE_MAX_MESSAGE] = "";

	begin((struct unwcore_store_options){ .log = note_warning, .context = warning });
	write_copy(0, frames_id);
	CHECK_EQ(status_of(get_module(store, path_of(0), NULL)), 0);
	CHECK_EQ(truncate(path_of(0), 1), 0);
	end();
	CHECK(strstr(warning, path_of(0)));
}

static unwcore_space *churn_spaces[CHURN_MODULES];

/* A new worker for each round, so that the store does the work. */
static void *churn(void *seed_and_failures)
{
	uint64_t *slot = seed_and_failures;
	uint64_t seed = *slot;

	*slot = 0;
	for (int round = 0; round < 20; round++) {
		unwcore_worker *own;

		REQUIRE(unwcore_worker_new(store, NULL, &own) == 0);
		for (int i = 0; i < CHURN_MODULES; i++)
			*slot +=
				plain_end(own, churn_spaces[check_random(&seed) % CHURN_MODULES]) !=
				UNWCORE_END_COMPLETE;
		unwcore_worker_free(own);
	}
	return NULL;
}

static void churn_under(struct unwcore_store_options options)
{
	pthread_t threads[CHURN_THREADS];
	uint64_t slots[CHURN_THREADS];

	begin(options);
	for (int i = 0; i < CHURN_MODULES; i++) {
		const uint8_t id[sizeof(frames_id)] = { 1, i };

		write_copy(i, id);
		churn_spaces[i] = map_text(get_module(store, path_of(i), id));
	}
	for (int i = 0; i < CHURN_THREADS; i++) {
		slots[i] = i;
		REQUIRE(pthread_create(&threads[i], NULL, churn, &slots[i]) == 0);
	}
	for (int i = 0; i < CHURN_THREADS; i++) {
		pthread_join(threads[i], NULL);
		CHECK_EQ(slots[i], 0);
	}
	CHECK_EQ(plain_end(worker, churn_spaces[0]), UNWCORE_END_COMPLETE);
	/* A lack of descriptors costs no parsed tables. */
	CHECK(options.byte_budget ? counters().evictions > CHURN_MODULES
				  : counters().loads == CHURN_MODULES);
	CHECK(!options.byte_budget || counters().bytes <= options.byte_budget);
	CHECK(!options.max_open_files || counters().open_files <= options.max_open_files);
	for (int i = 0; i < CHURN_MODULES; i++) {
		unwcore_space_unref(churn_spaces[i]);
		unlink(path_of(i));
	}
	end();
}

static void the_budget_holds_under_churn(void)
{
	churn_under((struct unwcore_store_options){ .byte_budget = 100000 });
}

static void the_descriptor_cap_holds_under_churn(void)
{
	churn_under((struct unwcore_store_options){ .max_open_files = 3 });
}

static sem_t is_fetching, may_finish;

static int fetch_slowly(void *context, const struct unwcore_module_id *id, uint32_t role,
			struct unwcore_file *file)
{
	(void)context;
	(void)id;
	(void)file;
	if (role == UNWCORE_ROLE_DEBUG) {
		sem_post(&is_fetching);
		sem_wait(&may_finish);
	}
	return UNWCORE_E_NOT_FOUND;
}

static void *name_leaf(void *module)
{
	struct unwcore_frame frame = { .module = module, .vaddr = TEXT_VADDR + LEAF };
	struct unwcore_naming_options options = { sizeof(options), .flags = UNWCORE_NAMING_INLINE };
	unwcore_names *names;

	REQUIRE(unwcore_symbolize(&frame, 1, sizeof(frame), &options, &names) == 0);
	unwcore_names_free(names);
	return NULL;
}

/* The fetch of the debug file ends only after the unwind, so a wait would last until the alarm. */
static void unwinding_never_waits_for_naming(void)
{
	pthread_t namer;

	begin((struct unwcore_store_options){ .find = fetch_slowly });

	unwcore_module *module = get_module(store, frames_path(), frames_id);

	REQUIRE(sem_init(&is_fetching, 0, 0) == 0 && sem_init(&may_finish, 0, 0) == 0);
	alarm(120);
	REQUIRE(pthread_create(&namer, NULL, name_leaf, module) == 0);
	sem_wait(&is_fetching);
	CHECK_EQ(end_in(module), UNWCORE_END_COMPLETE);
	sem_post(&may_finish);
	pthread_join(namer, NULL);
	alarm(0);
	end();
}

/* Returns the limit that there was. */
static rlim_t limit_descriptors(rlim_t count)
{
	struct rlimit limit;

	REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
	REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ count, limit.rlim_max }) == 0);
	return limit.rlim_cur;
}

/* Names the address 0x1004 while no file can be opened, and again afterwards. */
static void check_named_later(uint32_t kind, const char *path)
{
	struct unwcore_module_id id = { .size = sizeof(id), .kind = kind, .path = path };
	struct unwcore_frame frame = { .vaddr = 0x1004 };
	struct unwcore_name name = { .size = sizeof(name) };
	unwcore_names *names = NULL;
	rlim_t usual = limit_descriptors(0);

	REQUIRE(unwcore_store_get_module(store, &id, &frame.module) == 0);
	CHECK_EQ(unwcore_symbolize(&frame, 1, sizeof(frame), NULL, &names), UNWCORE_E_NO_MEMORY);
	limit_descriptors(usual);
	REQUIRE(unwcore_symbolize(&frame, 1, sizeof(frame), NULL, &names) == 0);
	REQUIRE(unwcore_names_get(names, 0, 0, &name) == 0);
	CHECK(name.symbol && strcmp(name.symbol, "work") == 0);
	unwcore_names_free(names);
}

static void write_text(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");

	REQUIRE(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void a_lack_of_descriptors_passes(void)
{
	char warning[UNWCORE_MAX_MESSAGE] = "";
	struct found_chain chain;

	begin((struct unwcore_store_options){
		.kallsyms = path_of(0), .log = note_warning, .context = warning });

	unwcore_space *space = map_text(get_module(store, frames_path(), frames_id));
	rlim_t usual = limit_descriptors(0);

	CHECK_EQ(unwind_made(worker, space, &plain_sample, &chain), UNWCORE_E_NO_MEMORY);
	limit_descriptors(usual);
	CHECK(strstr(warning, strerror(EMFILE)));
	CHECK_EQ(plain_end(worker, space), UNWCORE_END_COMPLETE);
	write_text(path_of(0), "1000 T work\n");
	check_named_later(UNWCORE_MODULE_KERNEL, "[kernel.kallsyms]");
	write_text(path_of(0), "1000 20 work\n");
	*warning = '\0';
	check_named_later(UNWCORE_MODULE_JIT, path_of(0));
	CHECK(strstr(warning, strerror(EMFILE)));
	unlink(path_of(0));
	unwcore_space_unref(space);
	end();
}

static void it_passes_for_a_supplied_path_too(void)
{
	struct unwcore_file file = { .size = sizeof(file), .path = frames_path() };
	struct unwcore_module_info info = { .size = sizeof(info) };

	begin((struct unwcore_store_options){ .flags = UNWCORE_STORE_NO_HOST_FILES });

	unwcore_module *module = get_module(store, NULL, frames_id);

	CHECK_EQ(unwcore_module_supply(module, UNWCORE_ROLE_BINARY, &file), 0);

	rlim_t usual = limit_descriptors(0);

	CHECK_EQ(unwcore_module_get_info(module, &info), UNWCORE_E_NO_MEMORY);
	limit_descriptors(usual);
	CHECK_EQ(end_in(module), UNWCORE_END_COMPLETE);
	end();
}

#ifdef __GLIBC__
static atomic_int trims;

/* This takes the place of the C library's. */
__attribute__((visibility("default"))) int malloc_trim(size_t pad)
{
	(void)pad;
	trims++;
	return 0;
}

static void the_heap_is_trimmed_only_on_request(void)
{
	churn_under((struct unwcore_store_options){ .byte_budget = 100000 });
	CHECK_EQ(trims, 0);
	churn_under((struct unwcore_store_options){ .byte_budget = 100000,
						    .flags = UNWCORE_STORE_TRIM_HEAP });
	CHECK(trims > 0);
}
#endif

static void spaces_sort_and_refuse_overlaps(void)
{
	begin((struct unwcore_store_options){ 0 });

	unwcore_module *module = get_module(store, "/a", NULL);
	struct unwcore_mapping mappings[] = { { 0x3000, 0x4000, 7, module },
					      { 0x1000, 0x3000, 0, module } };
	struct unwcore_mapping found;
	unwcore_space *space;

	REQUIRE(unwcore_space_new(mappings, 2, sizeof(mappings[0]), &space) == 0);
	CHECK_EQ(unwcore_space_find(space, 0x3000, &found, sizeof(found)), 0);
	CHECK_EQ(found.file_offset, 7);
	CHECK_EQ(unwcore_space_find(space, 0x4000, &found, sizeof(found)), UNWCORE_E_NOT_FOUND);
	unwcore_space_unref(space);
	mappings[1].end++;
	CHECK_EQ(unwcore_space_new(mappings, 2, sizeof(mappings[0]), &space), UNWCORE_E_INVALID);
	end();
}

int main(void)
{
	REQUIRE(mkdtemp(folder));
	RUN(one_build_id_is_loaded_once);
	RUN(every_number_of_an_identity_tells_modules_apart);
	RUN(another_build_is_refused);
	RUN(a_file_may_be_supplied_late_in_any_form);
	RUN(the_finder_is_asked_again_on_request);
	RUN(a_file_that_shrinks_or_changes_does_no_harm);
	RUN(a_file_without_an_id_that_changes_while_evicted_is_refused);
	RUN(a_change_that_no_read_has_seen_is_named_at_the_end);
	RUN(the_budget_holds_under_churn);
	RUN(the_descriptor_cap_holds_under_churn);
	RUN(unwinding_never_waits_for_naming);
	RUN(a_lack_of_descriptors_passes);
	RUN(it_passes_for_a_supplied_path_too);
#ifdef __GLIBC__
	RUN(the_heap_is_trimmed_only_on_request);
#endif
	RUN(spaces_sort_and_refuse_overlaps);
	rmdir(folder);
	return check_done();
}
