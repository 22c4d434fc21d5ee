// words ROUNDS: containers, streams, regular expressions and exceptions.
#include <map>
#include <regex>
#include <sstream>

int main(int, char **argv)
{
	std::map<std::string, int> counts;
	const std::regex pattern("(1|2)[0-9]*7$");
	for (int left = std::stoi(argv[1]) * 500; left > 0; left--) {
		std::ostringstream text;
		text << left % 9973;
		try {
			counts[text.str()] += std::regex_search(text.str(), pattern) ? std::stoi("x") : 1;
		} catch (const std::invalid_argument &) {
		}
	}
	return counts.empty();
}
