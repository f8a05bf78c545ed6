// SPDX-License-Identifier: MIT
// The shapes that compilers give to frames with SVE vectors in them, for stepping.
#include <signal.h>

// Linters read this file as one for their own CPU.
#ifdef __ARM_FEATURE_SVE
#include <alloca.h>
#include <arm_sve.h>

#define APART __attribute__((noinline))
#define ALL svptrue_b64()

static volatile long sink = 1;
static long (*volatile by_pointer)(long);

APART long plain(long x)
{
	return sink += x;
}

APART long vector_in_leaf(long x)
{
	volatile svint64_t slot = svdup_s64(x);

	return svaddv(ALL, slot);
}

APART void fill(svint64_t *vector, svbool_t *predicate)
{
	*vector = svdup_s64(vector_in_leaf(sink));
	*predicate = ALL;
}

APART long lends_its_slots(long x)
{
	svint64_t vector;
	svbool_t predicate;

	fill(&vector, &predicate);
	return svaddv(predicate, vector) + x;
}

// It takes a vector, so it has to save z8 to z23 and p4 to p15 before an ordinary call.
APART svint64_t saves_vectors(svint64_t vector, long depth)
{
	vector = svadd_x(ALL, vector, by_pointer(depth));
	return depth ? svmul_x(ALL, vector, saves_vectors(vector, depth - 1)) : vector;
}

// With a stack protector, GCC puts the vectors above the saved registers, and writes an expression
// for the place of each.
APART long saves_everything(long x)
{
	svint64_t vector;
	svbool_t predicate;

	__asm__ volatile("" ::
				 : "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27",
				   "x28");
	fill(&vector, &predicate);
	return svaddv(predicate, saves_vectors(vector, x));
}

APART long of_varying_size(long x)
{
	volatile char *bytes = alloca(16 * x);
	svint64_t vector;
	svbool_t predicate;

	bytes[0] = 2;
	fill(&vector, &predicate);
	return svaddv(predicate, vector) + saves_everything(bytes[0]);
}

APART long large(long x)
{
	volatile char bytes[5000];
	svint64_t vector = svdup_s64(x);

	bytes[x] = 1;
	return svaddv(ALL, svadd_x(ALL, vector, of_varying_size(bytes[x]))) + plain(x);
}

static void handle(int signal)
{
	sink += lends_its_slots(signal);
}

int main(void)
{
	struct sigaction action = { .sa_handler = handle };

	by_pointer = lends_its_slots;
	sigaction(SIGALRM, &action, 0);
	for (long round = 1; round < 4; round++)
		sink = large(round);
	return 0;
}
#endif
