/* SPDX-License-Identifier: MIT */
/* Spins below two functions without frame pointers, so the kernel's chain lacks some callers. */
#define WITH_RECORD __attribute__((noipa))
#define WITHOUT_RECORD __attribute__((noipa, optimize("omit-frame-pointer")))

static volatile unsigned long sink;

WITHOUT_RECORD static void spin(void)
{
	for (unsigned i = 0; i < 40000000; i++)
		sink++;
}

static void (*volatile spinner)(void) = spin;

WITHOUT_RECORD static void lost(void)
{
	spinner();
	sink++;
}

static inline __attribute__((always_inline)) void inlined(void)
{
	lost();
	sink++;
}

WITH_RECORD static void owner(void)
{
	inlined();
}

WITH_RECORD static void ancestor(void)
{
	owner();
	sink++;
}

int main(void)
{
	ancestor();
	return 0;
}
