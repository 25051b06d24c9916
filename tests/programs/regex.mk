# The README's killed build: six compiles, each of which takes about 170 MiB.
all: 1 2 3 4 5 6
	@echo built
1 2 3 4 5 6:
	@echo 'bool f(const char *s) { return std::regex_search(s, std::regex("a+")); }' | g++ -xc++ -include regex -c - -o /dev/null
