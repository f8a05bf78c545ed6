/* SPDX-License-Identifier: MIT */
/* Demangling: ordinary names, and names that are made to take for ever. */
#include "names/demangle.h"
#include "tests/support/check.h"

static char name[20000];

static const char *shown(const char *mangled)
{
	static char text[UWC_MAX_DEMANGLED];

	return uwc_demangle(mangled, strlen(mangled), text) ? text : mangled;
}

static void add(const char *text)
{
	size_t length = strlen(name);

	snprintf(name + length, sizeof(name) - length, "%s", text);
}

static void add_number(unsigned value, unsigned base, const char *digits)
{
	if (value >= base)
		add_number(value / base, base, digits);
	add((char[]){ digits[value % base], 0 });
}

static void other_names_stay(void)
{
	CHECK_STR(shown("main"), "main");
	CHECK_STR(shown("_Z"), "_Z");
	CHECK_STR(shown("_Run"), "_Run");
	CHECK_STR(shown("_ZN3cut"), "_ZN3cut");
}

#ifdef HAVE_LIBIBERTY
static void cxx_has_no_parameters(void)
{
	CHECK_STR(shown("_ZN4llvm5Value7setNameERKNS_5TwineE"), "llvm::Value::setName");
	CHECK_STR(shown("_ZNK3BoxIiE4areaEv.cold"), "Box<int>::area");
	CHECK_STR(shown("_ZN12_GLOBAL__N_14workEv"), "(anonymous namespace)::work");
}

static void long_parameters_do_not_matter(void)
{
	name[0] = '\0';
	add("_ZN2ns4workE");
	for (int i = 0; i < 3000; i++)
		add("3Box");
	CHECK_STR(shown(name), "ns::work");
}

static void rust_has_no_hash(void)
{
	CHECK_STR(shown("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
	CHECK_STR(shown("_ZN4cart14Wheel$LT$T$GT$4turn17h0123456789abcdefE.llvm.123"),
		  "cart::Wheel<T>::turn");
	CHECK_STR(shown("_RNvNtCs1234_7mycrate3foo3bar.llvm.9"), "mycrate::foo::bar");
}
#endif

/* Each type is a template of the one before, twice. */
static void add_doubling_types(unsigned first)
{
	for (unsigned i = 0; i < 70; i++) {
		add("S0_I");
		for (int twice = 0; twice < 2; twice++) {
			add("S");
			add_number(first + i, 36, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ");
			add("_");
		}
		add("E");
	}
}

static void exponential_cxx_stays_mangled(void)
{
	name[0] = '\0';
	add("_Z1fI1AIiE");
	add_doubling_types(1);
	add("Evv");
	CHECK(shown(name) == name);

	name[0] = '\0';
	add("_Z1fIDp1AIS0_IiE");
	add_doubling_types(1);
	add("EEvv");
	CHECK(shown(name) == name);
}

static void exponential_rust_stays_mangled(void)
{
	size_t previous = strlen("INvC1a1f");

	name[0] = '\0';
	add("_RINvC1a1fThhE");
	for (int i = 0; i < 100; i++) {
		size_t here = strlen(name) - strlen("_R");

		add("T");
		for (int twice = 0; twice < 2; twice++) {
			add("B");
			add_number(
				previous - 1, 62,
				"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
			add("_");
		}
		add("E");
		previous = here;
	}
	add("E");
	CHECK(shown(name) == name);
	CHECK_STR(shown("_RNvC1a1fINvC1a1gFGzzzzzzzzzz_EuE"), "_RNvC1a1fINvC1a1gFGzzzzzzzzzz_EuE");
}

static void deep_names_stay_mangled(void)
{
	static const char *const prefixes[][2] = { { "_Z1fI", "P" }, { "_RINvC1a1f", "R" } };

	for (size_t i = 0; i < 2; i++) {
		name[0] = '\0';
		add(prefixes[i][0]);
		for (int depth = 0; depth < 7000; depth++)
			add(prefixes[i][1]);
		add("hE");
		CHECK(shown(name) == name);
	}
}

int main(void)
{
	RUN(other_names_stay);
#ifdef HAVE_LIBIBERTY
	RUN(cxx_has_no_parameters);
	RUN(long_parameters_do_not_matter);
	RUN(rust_has_no_hash);
#endif
	RUN(exponential_cxx_stays_mangled);
	RUN(exponential_rust_stays_mangled);
	RUN(deep_names_stay_mangled);
	return check_done();
}
