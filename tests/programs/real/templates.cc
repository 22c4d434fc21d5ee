// Gives a C++ compiler deep stacks.
#include <iostream>
#include <map>
#include <ranges>
#include <regex>
#include <variant>

int main() {
    std::map<std::string, std::variant<int, std::string>> values{{"ab", 1}};
    for (auto &key : values | std::views::keys)
        std::cout << std::regex_match(key, std::regex("a+b"));
}
