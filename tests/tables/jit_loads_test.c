/* SPDX-License-Identifier: MIT */
/* The index of JIT code by address and time. */
#include "base/array.h"
#include "tables/jit/file.h"
#include "tests/support/check.h"

/* The loads come in portions, below the address `span`, and up to `disorder` too early. */
static void compare_with_a_linear_search(uint64_t span, uint64_t disorder)
{
	enum {
		LOADS = 5000
	};
	static struct uwc_jit_load written[LOADS];
	static struct uwc_jit_code bodies[LOADS];
	struct uwc_jit_loads loads = { 0 };
	uint64_t seed = 3, wrong = 0;

	for (size_t count = 1; count <= LOADS; count++) {
		uint64_t start = check_random(&seed) % span, size = 1 + check_random(&seed) % 8;
		uint64_t time = 100 + count - check_random(&seed) % disorder;

		written[count - 1] =
			(struct uwc_jit_load){ time, { start, start + size }, &bodies[count - 1] };
		REQUIRE(uwc_jit_loads_add(NULL, &loads, start, size, time, &bodies[count - 1]) ==
			0);
		if (check_random(&seed) % 3)
			continue;
		REQUIRE(uwc_jit_loads_index(NULL, &loads) == 0);

		uint64_t addr = written[check_random(&seed) % count].range.start +
				check_random(&seed) % 8,
			 asked = 100 + check_random(&seed) % count;
		struct uwc_jit_match match = uwc_jit_loads_match(&loads, addr, asked);
		const struct uwc_jit_load *last = NULL;
		uint64_t last_time = UINT64_MAX;

		for (const struct uwc_jit_load *load = written; load < written + count; load++)
			if (uwc_range_has(load->range, addr) && load->time > asked)
				last_time = UWC_MIN(last_time, load->time - 1);
			else if (uwc_range_has(load->range, addr) &&
				 (!last || load->time >= last->time))
				last = load;
		if (last)
			wrong += !match.load || match.load->body != last->body ||
				 match.last_time != last_time;
		else
			wrong += !match.load != (last_time == UINT64_MAX);
	}
	CHECK_EQ(wrong, 0);
	uwc_jit_loads_clear(NULL, &loads);
}

static void the_index_agrees_with_a_linear_search(void)
{
	compare_with_a_linear_search(3000, 40);
	/* Here most addresses are used once. */
	compare_with_a_linear_search(100000, 40);
	compare_with_a_linear_search(100000, 1);
}

/* Looking at every load of the address, or sorting all for each new one, would take an hour. */
static void heavy_reuse_of_an_address_is_not_quadratic(void)
{
	const uint64_t count = 100000;
	struct uwc_jit_loads loads = { 0 };
	uint64_t wrong = 0;

	REQUIRE(uwc_jit_loads_add(NULL, &loads, 0xff0, 16, 1, NULL) == 0);
	for (uint64_t time = 2; time <= count; time++) {
		REQUIRE(uwc_jit_loads_add(NULL, &loads, 0x1000, time, time, NULL) == 0);
		REQUIRE(uwc_jit_loads_index(NULL, &loads) == 0);
		wrong += uwc_jit_loads_match(&loads, 0xfff, time).load->time != 1;
		wrong += uwc_jit_loads_match(&loads, 0x1000, time / 2 + 1).load->time !=
			 time / 2 + 1;
	}
	CHECK_EQ(wrong, 0);
	/* A search skips a group by one range, however many loads that has. */
	for (unsigned i = 0; i < UWC_JIT_LEVELS; i++)
		CHECK_EQ(loads.levels[i].ranges.count, loads.levels[i].group_ends.count);
	uwc_jit_loads_clear(NULL, &loads);
}

int main(void)
{
	RUN(the_index_agrees_with_a_linear_search);
	RUN(heavy_reuse_of_an_address_is_not_quadratic);
	return check_done();
}
