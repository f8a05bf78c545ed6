// SPDX-License-Identifier: MIT
// Much code that the compiler makes from the C++ library's templates, for stepping.
#include <algorithm>
#include <deque>
#include <filesystem>
#include <iomanip>
#include <random>
#include <regex>
#include <set>
#include <sstream>
#include <unordered_map>
#include <variant>

static volatile std::size_t sink;

// NOLINTNEXTLINE(bugprone-exception-escape): some builds have no exceptions
int main()
{
	const std::regex pattern(R"((\w+)=(?:0x([\da-f]{1,4})|'([^']*?)')(?=;|$))",
				 std::regex::icase);
	const std::string text = "size=0x1F;name='a b';depth=0x3";
	std::unordered_map<std::string, std::variant<long, std::string>> settings;
	std::stringstream stream;

	for (std::sregex_iterator at(text.begin(), text.end(), pattern), end; at != end; ++at) {
		if ((*at)[2].matched)
			settings[(*at)[1]] = std::stol((*at)[2], nullptr, 16);
		else
			settings[(*at)[1]] = (*at)[3].str();
	}
	for (const auto &setting : settings)
		std::visit([&](const auto &value) { stream << std::setw(9) << value; },
			   setting.second);

	std::minstd_rand random(sink + 1);
	std::normal_distribution<double> normal;
	std::deque<double> numbers(70);

	std::generate(numbers.begin(), numbers.end(), [&] { return normal(random); });
	std::stable_sort(numbers.begin(), numbers.end());
	std::shuffle(numbers.begin(), numbers.end(), random);
	std::nth_element(numbers.begin(), numbers.begin() + 20, numbers.end());

	std::set<double> distinct(numbers.begin(), numbers.begin() + 9);

	stream.str("2.5 ");
	stream >> numbers[0];
	stream << std::scientific << *distinct.begin()
	       << std::filesystem::path("/a/./b/../c.txt").lexically_normal().stem();
	sink = std::regex_replace(text, pattern, "$1").size() + stream.str().size();
}
