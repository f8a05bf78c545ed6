// SPDX-License-Identifier: MIT
// Containers, virtual calls, thunks and an exception, for stepping.
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

static volatile int sink;

struct Named {
	virtual ~Named() = default;
	virtual std::string name() const = 0;
};

struct Sized {
	virtual ~Sized() = default;
	virtual double size() const = 0;
};

struct Square : Named, Sized {
	explicit Square(double length) : side(length)
	{
	}
	std::string name() const override
	{
		return "a square whose side is " + std::to_string(static_cast<int>(side));
	}
	double size() const override
	{
		return side * side;
	}
	double side;
};

__attribute__((noinline)) static int checked(const std::function<int(int)> &function, int value)
{
	std::string note(40, 'x');

	if (value > 2)
		throw std::out_of_range(note);
	return function(value) + static_cast<int>(note.size());
}

int main()
{
	std::vector<std::unique_ptr<Sized>> shapes;
	std::map<std::string, int> counts;
	std::ostringstream text;

	for (int side : { 3, 1, 4, 2 })
		shapes.push_back(std::make_unique<Square>(side));
	std::sort(shapes.begin(), shapes.end(),
		  [](const auto &left, const auto &right) { return left->size() < right->size(); });
	for (const auto &shape : shapes)
		counts[dynamic_cast<const Named &>(*shape).name()]++;
	text << counts.begin()->first << ' ' << counts.size();
	try {
		for (int i = 1; i < 4; i++)
			sink = checked([&](int x) { return x + text.str().size(); }, i);
	} catch (const std::exception &error) {
		sink = error.what()[0];
	}
}
