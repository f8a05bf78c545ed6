/* SPDX-License-Identifier: MIT */
/* Random mappings, forks and snapshots, against a model that keeps one entry for each page. */
#include <limits.h>
#include <unistd.h>

#include "input/process/tasks.h"
#include "store/module.h"
#include "tests/support/check.h"

#define PAGE UINT64_C(4096)
#define PAGES 3000
#define PROCESSES 3
#define STEPS 12000

struct page {
	const char *path; /* of its code, or NULL */
	uint64_t file_off;
	const char *injected;
	uint64_t injected_off;
	bool is_jit;
	bool is_data;
};

struct model {
	struct page pages[PAGES];
};

static const char *const files[] = { "/a.so", "/b.so", "/c.so" };
static const char injected_file[] = "/tmp/jitted-1-7.so";

static void model_mmap(struct model *model, const struct uwc_mmap *map)
{
	for (uint64_t at = 0; at < map->length; at += PAGE) {
		struct page *page = &model->pages[(map->start + at) / PAGE];

		if (map->name == injected_file) {
			page->injected = map->name;
			page->injected_off = map->file_off + at;
		} else if (strcmp(map->name, "//anon") != 0) {
			*page = (struct page){ .path = map->executable ? map->name : NULL,
					       .file_off = map->file_off + at };
		} else {
			page->path = NULL;
			page->is_jit = map->executable || (page->is_jit && !map->inaccessible);
			page->is_data = !map->executable && !map->inaccessible;
		}
	}
}

static struct uwc_mmap random_mmap(uint64_t *seed, int32_t pid)
{
	uint64_t pages = 1 + check_random(seed) % (check_random(seed) % 40 ? 4 : 60);
	unsigned kind = check_random(seed) % 16;
	struct uwc_mmap map = {
		.task = { pid, pid },
		.start = check_random(seed) % (PAGES - pages) * PAGE,
		.length = pages * PAGE,
		.file_off = check_random(seed) % 8 * PAGE,
		.name = kind < 5    ? "//anon"
			: kind == 5 ? injected_file
				    : files[kind % 3],
		.executable = kind > 2 && kind < 15,
		.inaccessible = kind == 0,
	};

	map.name_length = strlen(map.name);
	return map;
}

static bool page_agrees(const struct page *page, const struct uwc_snapshot *snapshot, uint64_t addr)
{
	const char *path = page->injected ? page->injected : page->path;
	uint64_t file_off = page->injected ? page->injected_off : page->file_off;
	struct unwcore_mapping mapping, at_end;
	bool found = unwcore_space_find(snapshot->space, addr, &mapping, sizeof(mapping)) == 0;

	if (!CHECK_EQ(found, path || page->is_jit))
		return false;
	if (!found)
		return true;

	const struct unwcore_module_id *id = &uwc_module_identity(mapping.module)->id;

	/* The unwinder trusts a mapping for the whole of its range. */
	return CHECK_EQ(unwcore_space_find(snapshot->space, mapping.end - 1, &at_end,
					   sizeof(at_end)),
			0) &&
	       CHECK_EQ(at_end.start, mapping.start) &&
	       (path ? CHECK_STR(id->path, path) &&
				CHECK_EQ(addr - mapping.start + mapping.file_offset, file_off)
		     : CHECK_EQ(id->kind, UNWCORE_MODULE_JIT));
}

static bool agrees(const struct model *model, const struct uwc_snapshot *snapshot)
{
	for (uint64_t i = 0; i < PAGES; i++)
		if (!page_agrees(&model->pages[i], snapshot, i * PAGE))
			return false;
	return true;
}

static bool stacks_agree(const struct model *model, struct uwc_tasks *tasks, struct uwc_task_id id)
{
	struct uwc_task_state state;

	for (uint64_t i = 0; i < PAGES; i++) {
		const struct page *page = &model->pages[i];

		if (!CHECK_EQ(uwc_tasks_state(tasks, id, i * PAGE, &state), 0) ||
		    !CHECK(page->is_jit || (state.stack_top > i * PAGE) == page->is_data))
			return false;
	}
	return true;
}

static void test_snapshots_follow_the_model_and_never_change(void)
{
	static struct model models[PROCESSES], earlier_model;
	static struct uwc_tasks tasks;
	struct uwc_snapshot *earlier = NULL;
	unwcore_store *store;
	uint64_t seed = 1;

	REQUIRE(unwcore_store_new(NULL, &store) == 0);
	uwc_tasks_init(&tasks, store);
	for (int step = 0; step < STEPS; step++) {
		int32_t pid = check_random(&seed) % PROCESSES, parent = (pid + 1) % PROCESSES;
		struct uwc_task_id id = { pid, pid };
		struct uwc_mmap map = random_mmap(&seed, pid);
		struct uwc_task_state state;

		if (check_random(&seed) % 500 == 0) {
			REQUIRE(uwc_tasks_fork(&tasks, id,
					       (struct uwc_task_id){ parent, parent }) == 0);
			models[pid] = models[parent];
		}
		REQUIRE(uwc_tasks_mmap(&tasks, &map) == 0);
		model_mmap(&models[pid], &map);
		if (check_random(&seed) % 3 == 0)
			continue;
		REQUIRE(uwc_tasks_state(&tasks, id, 0, &state) == 0);
		if (step % 32)
			continue;
		if (!agrees(&models[pid], state.snapshot) ||
		    !stacks_agree(&models[pid], &tasks, id) ||
		    (earlier && !agrees(&earlier_model, earlier)))
			break;
		uwc_snapshot_unref(earlier);
		earlier = state.snapshot;
		uwc_snapshot_ref(earlier);
		earlier_model = models[pid];
	}
	uwc_snapshot_unref(earlier);
	uwc_tasks_clear(&tasks);
	unwcore_store_free(store);
}

static void test_a_child_shares_the_snapshot_and_exited_processes_go(void)
{
	static struct uwc_tasks tasks;
	const struct uwc_task_id parent = { 1, 1 };
	struct uwc_mmap map = {
		parent, PAGE, PAGE, .name = "/a", .name_length = 2, .executable = true
	};
	struct uwc_task_state first, state;
	unwcore_store *store;

	REQUIRE(unwcore_store_new(NULL, &store) == 0);
	uwc_tasks_init(&tasks, store);
	REQUIRE(uwc_tasks_mmap(&tasks, &map) == 0 &&
		uwc_tasks_state(&tasks, parent, 0, &first) == 0);
	for (int32_t pid = 2; pid < 10 * UWC_EXITED_THREADS; pid++) {
		struct uwc_task_id child = { pid, pid };

		REQUIRE(uwc_tasks_fork(&tasks, child, parent) == 0);
		uwc_tasks_exit(&tasks, pid);
		REQUIRE(uwc_tasks_state(&tasks, child, 0, &state) == 0);
		REQUIRE(state.snapshot == first.snapshot && state.key != first.key);
	}
	CHECK_EQ(tasks.processes.count, 1 + UWC_EXITED_THREADS);
	uwc_tasks_clear(&tasks);
	unwcore_store_free(store);
}

static uint64_t stack_top(struct uwc_tasks *tasks, int32_t pid, uint64_t sp)
{
	struct uwc_task_state state = { 0 };

	CHECK_EQ(uwc_tasks_state(tasks, (struct uwc_task_id){ pid, pid }, sp, &state), 0);
	return state.stack_top;
}

static void map_pages(struct uwc_tasks *tasks, int32_t pid, uint64_t first, uint64_t end,
		      const char *name)
{
	struct uwc_mmap map = {
		.task = { pid, pid },
		.start = first * PAGE,
		.length = (end - first) * PAGE,
		.name = name,
		.name_length = strlen(name),
	};

	CHECK_EQ(uwc_tasks_mmap(tasks, &map), 0);
}

/* The same sp is asked for throughout, since its mapping is remembered between samples. */
static void test_a_stack_top_follows_changes_to_its_mapping(void)
{
	static struct uwc_tasks tasks;
	const struct uwc_task_id parent = { 1, 1 }, child = { 2, 2 };
	const uint64_t sp = 12 * PAGE;
	unwcore_store *store;

	REQUIRE(unwcore_store_new(NULL, &store) == 0);
	uwc_tasks_init(&tasks, store);
	map_pages(&tasks, 1, 10, 20, "//anon");
	CHECK_EQ(stack_top(&tasks, 1, sp), 20 * PAGE);
	CHECK_EQ(stack_top(&tasks, 1, 20 * PAGE), 0);
	map_pages(&tasks, 1, 10, 30, "//anon");
	CHECK_EQ(stack_top(&tasks, 1, sp), 30 * PAGE);
	map_pages(&tasks, 1, 29, 40, "/data");
	CHECK_EQ(stack_top(&tasks, 1, sp), 29 * PAGE);

	REQUIRE(uwc_tasks_fork(&tasks, child, parent) == 0);
	map_pages(&tasks, 2, 5, 13, "/data");
	CHECK_EQ(stack_top(&tasks, 2, sp), 0);
	CHECK_EQ(stack_top(&tasks, 1, sp), 29 * PAGE);
	uwc_tasks_clear(&tasks);
	unwcore_store_free(store);
}

static void test_a_live_process_is_not_used_where_host_files_are_forbidden(void)
{
	char path[PATH_MAX] = "", name[PATH_MAX + 16];
	struct uwc_mmap map = { .task = { getpid(), getpid() },
				.start = (uintptr_t)random_mmap & -PAGE,
				.length = PAGE,
				.name = name,
				.executable = true };

	REQUIRE(readlink("/proc/self/exe", path, sizeof(path) - 1) > 0);
	map.name_length = snprintf(name, sizeof(name), "%s (deleted)", path);
	for (int forbidden = 0; forbidden <= 1; forbidden++) {
		struct unwcore_store_options options = {
			.size = sizeof(options),
			.flags = forbidden ? UNWCORE_STORE_NO_HOST_FILES : 0
		};
		struct uwc_tasks tasks = { 0 };
		unwcore_store *store;

		REQUIRE(unwcore_store_new(&options, &store) == 0);
		uwc_tasks_init(&tasks, store);
		REQUIRE(uwc_tasks_mmap(&tasks, &map) == 0);
		CHECK_EQ(uwc_process_live_pid(&tasks, uwc_tasks_find(&tasks, getpid())->process),
			 forbidden ? 0 : getpid());
		uwc_tasks_clear(&tasks);
		unwcore_store_free(store);
	}
}

int main(void)
{
	RUN(test_snapshots_follow_the_model_and_never_change);
	RUN(test_a_stack_top_follows_changes_to_its_mapping);
	RUN(test_a_child_shares_the_snapshot_and_exited_processes_go);
	RUN(test_a_live_process_is_not_used_where_host_files_are_forbidden);
	return check_done();
}
