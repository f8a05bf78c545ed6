// SPDX-License-Identifier: MIT
// Inlined functions in every kind of scope. It is never run.
#define INLINED inline __attribute__((always_inline))

extern volatile int other_sink;
volatile int other_sink;

namespace geometry
{
template <typename T> struct Box {
	T side;
	INLINED T area() const
	{
		other_sink = side;
		return side * side;
	}
};

namespace
{
struct Counter {
	INLINED static void bump(int by)
	{
		other_sink = other_sink + by;
	}
};
} // namespace

static INLINED void helper(int value)
{
	other_sink = value * 3;
}

__attribute__((noinline, used)) int measure(int value, const char *)
{
	struct Local {
		__attribute__((noinline)) static void apart(int by)
		{
			helper(by + other_sink);
		}
	};
	auto twice = [&](int by) __attribute__((always_inline))
	{
		other_sink = by * value;
	};

	Counter::bump(value);
	twice(other_sink);
	helper(value);
	Local::apart(value);
	return Box<int>{ other_sink }.area();
}
} // namespace geometry
